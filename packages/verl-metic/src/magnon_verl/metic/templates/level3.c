/* Bounded loops. */

// reverse_bits: T=wide N=3..16
$T f($T x, $T y) {
    $T r = @value(y);
    for (int i = 0; i < $N; i++) {
        r = r << 1 | (x & 1);
        x >>= 1;
    }
    return @value(r, y);
}

// crc: N=2..8 POLY=1025..65535
uint16_t f(uint16_t crc, uint8_t byte) {
    crc = @value(crc, byte);
    for (int i = 0; i < $N; i++) crc = crc & 1 ? (crc >> 1) ^ $POLY : crc >> 1;
    return @value(crc);
}

// count_digits: T=uint8_t,uint16_t S=2..6 OP=+,^
uint32_t f($T x, uint32_t y) {
    uint32_t n = @value(y);
    for (; x; x >>= $S)
        if (@check(x)) n $OP= @value(x);
    return n;
}

// iterate: T=wide MASK=3,7
$T f($T x, $T y, uint32_t n) {
    for (n &= $MASK; n; n--) x = @value(x, y);
    return x;
}

// count_fields: N=3..6 OP=+,^
uint32_t f(uint32_t x) {
    uint32_t count = 0;
    for (int i = 0; i < $N; i++) {
        uint32_t field = (x >> 4 * i) & 127;
        if (@check(field)) count $OP= @value(field);
    }
    return @value(count);
}

// two_states: T=wide N=2..6
$T f($T a, $T b) {
    for (int i = 0; i < $N; i++) {
        $T next = @value(a, b);
        a = @value(b);
        b = next;
    }
    return b;
}

// repeat: T=wide MASK=7,15,31 OP=+,-
$T f(uint32_t n, $T x, $T y) {
    $T total = @value(x);
    for (uint32_t i = 0; i < (n & $MASK); i++) total $OP= y;
    return @value(total, x);
}
