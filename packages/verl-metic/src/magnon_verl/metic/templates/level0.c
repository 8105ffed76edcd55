/* One expression. */

// expression: T=wide
$T f($T a, $T b) { return @mix(a, b); }

// scale: T=wide K=2..200 OP=+,-,^
$T f($T a, $T b) { return (@value(a) * $K) $OP @value(b); }

// offset: T=wide K=1..999 OP=&,|,^
$T f($T a, $T b) { return (@value(a) + $K) $OP @value(b); }

// shift_mix: T=wide S=1..31 SHIFT=<<,>> OP=+,-,^,|
$T f($T a, $T b) { return (@value(a) $SHIFT $S) $OP @value(b); }

// field: T=wide S=1..23 MASK=1,3,7,15,31,63,127,255
$T f($T x, $T y) { return (@value(x, y) >> $S) & $MASK; }

// compare: T=int16_t,uint16_t,int32_t,uint32_t,int64_t,uint64_t OP=<,<=,>,>=,==,!=
int f($T x, $T y) { return @value(x) $OP @value(y); }

// widen: A=int8_t,uint8_t,int16_t,uint16_t,int32_t,uint32_t B=unsigned K=2..40 OP=+,-,^
int64_t f($A a, $B b, $B c) { return ((int64_t)a * $K) $OP @value(b, c); }

// three: T=unsigned
$T f($T a, $T b, $T c) { return @value(a, b, c); }
