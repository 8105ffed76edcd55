/* Conditions and bit tricks. */

// branches: T=unsigned
$T f($T a, $T b, $T c) {
    if (@check(a)) return @value(b, c);
    if (@condition(a, b, c)) c = @step(c);
    return @value(a, c);
}

// clamp: T=signed LOW=1..100 HIGH=1..120
$T f($T x, uint8_t y) {
    if (x < -$LOW) return @value(y);
    return x > $HIGH ? $HIGH : @value(x, y);
}

// select: T=wide
$T f($T a, $T b, $T c) { return @condition(a, b) ? @step(c) : @value(a, b); }

// in_range: T=signed LOW=1..60 HIGH=62..126 OP=&&,||
_Bool f($T x, uint32_t y, uint32_t z) { return (x >= $LOW && x <= $HIGH) $OP @condition(y, z); }

// saturate: T=narrow K=100..255
$T f($T a, $T b) {
    uint64_t sum = (uint64_t)@value(a) + @value(b);
    return sum > $K ? $K : @value(sum);
}

// distance: T=int8_t,int16_t,int32_t
uint64_t f($T a, $T b, uint64_t c) {
    uint64_t gap = a < b ? (int64_t)b - a : (int64_t)a - b;
    return @check(gap) ? 0 : @value(gap, c);
}

// rotate_mix: S=1..31 OP=+,-,^
uint32_t f(uint32_t x, uint32_t y, uint32_t z) {
    return ((x << $S) | (x >> (32 - $S))) $OP @value(y, z);
}

// insert_bits: T=wide S=1..22 MASK=3,7,15,31,63,255
$T f($T word, $T a, $T b) { return (word & ~(($T)$MASK << $S)) | (@value(a, b) & $MASK) << $S; }

// trailing: K=32..99 COUNT=ctz,clz,popcount
int f(uint32_t x, uint32_t y) {
    x = @value(x, y);
    return x ? __builtin_$COUNT(x) : $K;
}
