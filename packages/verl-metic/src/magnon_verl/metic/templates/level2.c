/* Division, tables and many arguments. */

// by_constant: T=uint8_t,uint16_t,uint32_t,int16_t,int32_t OP=/,% K=3..120 JOIN=+,-,^
uint32_t f($T x, uint32_t y, uint32_t z) { return (x $OP $K) $JOIN @value(y, z); }

// guarded: T=wide OP=/,%
$T f($T a, $T b, $T c) { return b ? a $OP b : @mix(a, c); }

// round_up: K=3..500
uint32_t f(uint16_t x, uint32_t y) {
    uint32_t rounded = (x + $K - 1u) / $K * $K;
    return @value(rounded, y);
}

// lookup: T=unsigned N=4,8,16
static const $T table[$N] = {@entries($N)};

$T f(uint32_t x, $T y) {
    $T entry = table[@value(x) % $N];
    return @value(entry, y);
}

// cases: A=1..30 B=31..60 C=61..99
uint32_t f(int kind, uint32_t x, uint32_t y) {
    switch (kind) {
    case $A: return @step(x);
    case $B: return @value(x, y);
    case $C: return @step(y);
    default: return 0;
    }
}

// jump_table: T=wide K=0..99
$T f(uint32_t kind, $T x, $T y) {
    switch (kind) {
    @arms(x, y)
    default: return $K;
    }
}

// eight: T=wide P=+,-,^ Q=+,-,^
$T f($T a, $T b, $T c, $T d, $T e, $T g, $T h, $T i) {
    return (((a + b) $P (c - d)) + (e & g)) $Q @value(h, i);
}
