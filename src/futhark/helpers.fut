-- Helpers for emitted programs, separated by empty lines. Each comes after those that it uses.
-- One that mentions `$T` or `$C` exists for `f32` with `c64`, and for `f64` with `c128`.
-- A checked value is `opaque`, or the compiler drops the assertion once it sees a constant or a copy.

def checked_add (a: i64) (b: i64): i64 =
  assert ((a ^ (a + b)) & (b ^ (a + b)) >= 0) (opaque (a + b))

def checked_sub (a: i64) (b: i64): i64 =
  assert ((a ^ b) & (a ^ (a - b)) >= 0) (opaque (a - b))

def checked_mul (a: i64) (b: i64): i64 =
  assert (i64.mul_hi a b == (a * b) >> 63) (opaque (a * b))

def checked_neg (a: i64): i64 = assert (a != i64.lowest) (opaque (-a))

def checked_abs (a: i64): i64 = assert (a != i64.lowest) (opaque (i64.abs a))

-- The lowest integer modulo -1 would trap, and every remainder by -1 is 0.
def checked_mod (a: i64) (b: i64): i64 =
  assert (b != 0) (opaque (a % (if b == 0 || b == -1 then 1 else b)))

def checked_index (i: i64) (n: i64): i64 =
  assert (-n <= i && i < n) (opaque (if i < 0 then i + n else i))

def checked_label (i: i64) (n: i64): i64 =
  assert (0 <= i && i < n) (opaque i)

def checked_fraction (q: f64): f64 =
  assert (0 <= q && q <= 1) (opaque q)

-- Adds 128-bit integers, each a high and a low half.
def wide_add (a_high: i64, a_low: u64) (b_high: i64, b_low: u64): (i64, u64) =
  (a_high + b_high + i64.bool (a_low + b_low < a_low), a_low + b_low)

def widened (a: i64): (i64, u64) = (a >> 63, u64.i64 a)

def narrowed (high: i64, low: u64): i64 =
  assert (high == i64.u64 low >> 63) (opaque (i64.u64 low))

def exact_sum (xs: []i64): i64 =
  narrowed (reduce_comm wide_add (0, 0) (map widened xs))

def exact_sum_by [n] (k: i64) (labels: [n]i64) (xs: [n]i64): [k]i64 =
  map narrowed (hist wide_add (0, 0) k labels (map widened xs))

-- A product that has wrapped is far from the product of floats.
def exact_product (xs: []i64): i64 =
  let wrapped = i64.product xs
  let error = f64.abs (f64.product (map f64.i64 xs) - f64.i64 wrapped)
  in assert (!(error > 9.3e18)) (opaque wrapped)

def exact_cumsum [n] (xs: [n]i64): [n]i64 =
  map2 (\total x -> checked_add (total - x) x) (scan (+) 0 xs) xs

def f32_cumsum [n] (xs: [n]f32): [n]f32 =
  map f32.f64 (scan (+) 0 (map f64.f32 xs))

-- The compiler takes a value to equal itself, which NaN does not.
def $T_eq (a: $T) (b: $T): bool = a == b && !($T.isnan a)

def $T_ne (a: $T) (b: $T): bool = !($T_eq a b)

def $T_le (a: $T) (b: $T): bool = a <= b && !($T.isnan a)

def $T_minimum (a: $T) (b: $T): $T = if b < a || $T.isnan b then b else a

def $T_maximum (a: $T) (b: $T): $T = if b > a || $T.isnan b then b else a

def $T_sign (a: $T): $T =
  if a > 0 then 1 else if a < 0 then -1 else $T.abs a

-- The remainder with the sign of the divisor.
def $T_mod (a: $T) (b: $T): $T =
  let r = a % b
  in if r != 0 && (r < 0) != (b < 0) then r + b else r

-- The order of sorting, in which NaN comes last.
def $T_before (a: $T) (b: $T): bool = a < b || ($T.isnan b && !($T.isnan a))

def $T_lower (a: $T) (b: $T): bool = a < b || ($T.isnan a && !($T.isnan b))

def $T_higher (a: $T) (b: $T): bool = a > b || ($T.isnan a && !($T.isnan b))

-- The first position of a value that no other beats.
def first_best [n] 't (beats: t -> t -> bool) (any_value: t) (xs: [n]t): i64 =
  let better (a, i) (b, j) =
    if j < 0 || (i >= 0 && (beats a b || (i < j && !(beats b a)))) then (a, i) else (b, j)
  in (reduce_comm better (any_value, -1) (zip xs (iota n))).1

-- A stable merge sort. Each value finds its place by a binary search of the other run.
def order_by [n] 't (before: t -> t -> bool) (xs: [n]t): [n]i64 =
  let merge (width: i64) (order: [n]i64): [n]i64 =
    let place i =
      let start = i - i % (2 * width)
      let middle = i64.min n (start + width)
      let is_left = i < middle
      let (first, last) = if is_left then (middle, i64.min n (middle + width)) else (start, middle)
      let (low, _) =
        loop (low, high) = (first, last) while low < high do
          let half = (low + high) / 2
          let (x, y) = (xs[order[i]], xs[order[half]])
          let is_earlier = if is_left then before y x else !(before x y)
          in if is_earlier then (half + 1, high) else (low, half)
      in (if is_left then i else i - width) + low - first
    in scatter (replicate n 0) (tabulate n place) order
  let rounds = if n < 2 then 0 else 64 - i64.clz (n - 1)
  in loop order = iota n for k < rounds do merge (1 << i64.i32 k) order

def sort_by [n] 't (before: t -> t -> bool) (xs: [n]t): [n]t =
  map (\i -> xs[i]) (order_by before xs)

def transitive_closure [n][m] (relation: [n][m]bool): [n][m]bool =
  loop paths = relation for k < i64.min n m do
    map (\row -> map2 (\known further -> known || (row[k] && further)) row paths[k]) paths

def boolean_product [n][k][m] (a: [n][k]bool) (b: [k][m]bool): [n][m]bool =
  map (\row -> map (\column -> or (map2 (&&) row column)) (transpose b)) a

type $C = ($T, $T)

def $C_eq ((a, b): $C) ((c, d): $C): bool = $T_eq a c && $T_eq b d

def $C_ne (a: $C) (b: $C): bool = !($C_eq a b)

def $C_add ((a, b): $C) ((c, d): $C): $C = (a + c, b + d)

def $C_sub ((a, b): $C) ((c, d): $C): $C = (a - c, b - d)

def $C_mul ((a, b): $C) ((c, d): $C): $C = (a * c - b * d, a * d + b * c)

-- Scaled first, because the divisor's squared norm may overflow or vanish.
def $C_div ((a, b): $C) ((c, d): $C): $C =
  if d == 0 then (a / c, b / c) else
  let scale = $T.max ($T.abs c) ($T.abs d)
  let (a, b, c, d) = (a / scale, b / scale, c / scale, d / scale)
  in ((a * c + b * d) / (c * c + d * d), (b * c - a * d) / (c * c + d * d))

def $C_neg ((a, b): $C): $C = (-a, -b)

def $C_conj ((a, b): $C): $C = (a, -b)

def $C_re ((a, _): $C): $T = a

def $C_im ((_, b): $C): $T = b

def $C_abs ((a, b): $C): $T = $T.hypot a b

def $C_arg ((a, b): $C): $T = $T.atan2 b a

def $C_sign ((a, b): $C): $C =
  if a == 0 && b == 0 then (a, b) else (a / $T.hypot a b, b / $T.hypot a b)

def $C_sqrt ((a, b): $C): $C =
  let root = $T.sqrt (0.5 * $T.hypot a b + 0.5 * $T.abs a)
  let other = if root == 0 then 0 else 0.5 * $T.abs b / root
  in if a < 0 then (other, $T.copysign root b) else (root, $T.copysign other b)

def $C_exp ((a, b): $C): $C =
  if b == 0 then ($T.exp a, b) else ($T.exp a * $T.cos b, $T.exp a * $T.sin b)

def $C_log (z: $C): $C = ($T.log ($C_abs z), $C_arg z)

def $C_log2 (z: $C): $C = $C_div ($C_log z) ($T.log 2, 0)

def $C_log10 (z: $C): $C = $C_div ($C_log z) ($T.log 10, 0)

def $C_log1p ((a, b): $C): $C =
  if $T.hypot a b < 0.5
  then (0.5 * $T.log1p (a * a + b * b + 2 * a), $T.atan2 b (1 + a))
  else $C_log (1 + a, b)

def $C_sin ((a, b): $C): $C = ($T.sin a * $T.cosh b, $T.cos a * $T.sinh b)

def $C_cos ((a, b): $C): $C = ($T.cos a * $T.cosh b, -($T.sin a * $T.sinh b))

def $C_tanh ((a, b): $C): $C =
  let a = $T_minimum 40 ($T_maximum (-40) a)
  let below = $T.cosh (2 * a) + $T.cos (2 * b)
  in ($T.sinh (2 * a) / below, $T.sin (2 * b) / below)

def $C_pow (z: $C) ((a, b): $C): $C =
  if b == 0 && a == $T.floor a && $T.abs a < 100 then
    let power = loop power = (1, 0) for _k < i64.$T ($T.abs a) do $C_mul power z
    in if a < 0 then $C_div (1, 0) power else power
  else if z == (0, 0) && a > 0 then z
  else $C_exp ($C_mul (a, b) ($C_log z))

def nearest_f16 (a: f64): f16 =
  let exponent = u64.max (1023 - 14) ((f64.to_bits a >> 52) & 0x7ff)
  let unit = f64.from_bits ((exponent - 10) << 52)
  let rounded = f64.round (a / unit) * unit
  in f16.f64 (if f64.abs rounded > 65504 then rounded * f64.inf else rounded)
