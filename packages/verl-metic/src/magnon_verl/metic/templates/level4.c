/* Buffers. */

// fold: T=unsigned N=3..8 OP=+,^,-
$T f(const $T p[$N], $T x) {
    $T total = @value(x);
    for (int i = 0; i < $N; i++) total $OP= @mix(p[i]);
    return total;
}

// extreme: T=signed N=3..5 CMP=<,>
$T f(const $T p[$N], uint8_t x) {
    $T best = @value(x);
    for (int i = 0; i < $N; i++)
        if (@check(p[i]) && p[i] $CMP best) best = p[i];
    return @value(best);
}

// find: T=unsigned N=3..16
int f(const $T p[$N], $T wanted) {
    for (uint32_t i = 0; i < $N; i++)
        if (@condition(p[i], wanted)) return @value(i);
    return -1;
}

// map: T=unsigned N=2..8
void f($T out[restrict $N], const $T in[restrict $N], $T x) {
    for (int i = 0; i < $N; i++) out[i] = @value(in[i], x);
}

// update: T=unsigned N=2..6
void f($T p[$N], $T x) {
    for (int i = 0; i < $N; i++)
        if (@check(p[i])) p[i] = @value(p[i], x);
}

// neighbours: T=unsigned N=3..6
void f($T p[$N]) {
    for (int i = 1; i < $N; i++) p[i] = @value(p[i - 1], p[i]);
}

// reverse: T=unsigned N=3..16
void f($T p[$N], $T x) {
    for (int i = 0, j = $N - 1; i < j; i++, j--) {
        $T kept = p[i];
        p[i] = @value(p[j]);
        p[j] = @value(kept, x);
    }
}

// fill_prefix: T=unsigned N=3..12
void f($T p[$N], uint32_t n, $T first) {
    for (uint32_t i = 0; i < n && i < $N; i++) p[i] = @value(first, i);
}

// overlap: T=unsigned N=2..3
void f($T a[$N], const $T b[$N]) {
    for (int i = 0; i < $N; i++) a[i] = @value(a[i], b[i]);
}
