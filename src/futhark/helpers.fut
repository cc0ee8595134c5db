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

def u64_round_whole (a: u64) (tens: u64): u64 =
  let unit = 10 ** u64.min 19 tens
  let rest = a % unit
  let up = u64.bool (rest > unit - rest || (rest == unit - rest && a / unit % 2 == 1))
  let count = if tens > 19 then 0 else a / unit + up
  in assert (u64.mul_hi count unit == 0) (opaque (count * unit))

def i64_round_whole (a: i64) (tens: i64): i64 =
  let size = i64.u64 (u64_round_whole (u64.i64 (i64.abs a)) (u64.i64 tens))
  in assert (size >= 0 || tens == 0) (opaque (if a < 0 then -size else size))

def $T_to_u64 (a: $T): u64 =
  if a < 0x1.0p63 then u64.i64 (i64.$T a) else u64.i64 (i64.$T (a - 0x1.0p63)) + (1 << 63)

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

-- Each total is worked out again from the one before it, with a check.
def checked_scan [n] (wrapping: i64 -> i64 -> i64) (checked: i64 -> i64 -> i64) (start: i64) (xs: [n]i64): [n]i64 =
  let totals = scan wrapping start xs
  in tabulate n (\i -> checked (if i == 0 then start else totals[i - 1]) xs[i])

def widened_scan [n] (merge: f64 -> f64 -> f64) (start: f64) (xs: [n]f32): [n]f32 =
  map f32.f64 (scan merge start (map f64.f32 xs))

-- The compiler takes a value to equal itself, which NaN does not.
def $T_eq (a: $T) (b: $T): bool = a == b && !($T.isnan a)

def $T_ne (a: $T) (b: $T): bool = !($T_eq a b)

def $T_le (a: $T) (b: $T): bool = a <= b && !($T.isnan a)

def $T_minimum (a: $T) (b: $T): $T = if b < a || $T.isnan b then b else a

def $T_maximum (a: $T) (b: $T): $T = if b > a || $T.isnan b then b else a

def plain_mean [n] (xs: [n]f64): f64 = f64.sum xs / f64.i64 n

-- The mean of the values that are not NaN. A sum that overflows is scaled down, and the result is kept between
-- the extremes, so that equal values have that mean.
def nan_mean (xs: []f64): f64 =
  let count = f64.sum (map (\x -> f64.bool (!(f64.isnan x))) xs)
  let share scale = f64.sum (map (\x -> if f64.isnan x then 0 else x * scale) xs) / count / scale
  let (plain, scaled) = (share 1, share 0x1.0p-64)
  let mean = if f64.isinf plain || f64.isnan plain then scaled else plain
  in f64_minimum (f64.maximum xs) (f64_maximum (f64.minimum xs) mean)

def careful_mean (xs: []f64): f64 = if any f64.isnan xs then f64.nan else nan_mean xs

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

def $C_neg ((a, b): $C): $C = (-a, -b)

def $C_conj ((a, b): $C): $C = (a, -b)

def $C_re ((a, _): $C): $T = a

def $C_im ((_, b): $C): $T = b

def $C_abs ((a, b): $C): $T = $T.hypot a b

def $C_arg ((a, b): $C): $T = $T.atan2 b a

-- `(w, k)` with `z = w 2^k`, where `k` is even and `|w|` neither overflows nor loses digits.
def c128_in_range ((a, b): c128): (c128, f64) =
  let size = f64.max (f64.abs a) (f64.abs b)
  let k = if size >= 1e300 then 54 else if size < 1e-290 then -108 else 0
  in ((a / 2 ** k, b / 2 ** k), k)

-- Smith's method, which divides by the larger part of the divisor and never squares it.
def c128_div (x: c128) (y: c128): c128 =
  if y.1 == 0 then (x.0 / y.0, x.1 / y.0) else
  let (((a, b), up), ((c, d), down)) = (c128_in_range x, c128_in_range y)
  let (a, b, c, d) = if f64.abs c < f64.abs d then (b, -a, d, -c) else (a, b, c, d)
  let (ratio, scale) = (d / c, 2 ** (up - down))
  in ((a + b * ratio) / (c + d * ratio) * scale, (b - a * ratio) / (c + d * ratio) * scale)

def c128_sign (z: c128): c128 =
  let ((a, b), _) = c128_in_range z
  in if a == 0 && b == 0 then z else (a / f64.hypot a b, b / f64.hypot a b)

-- `f64.copysign` has only the precision of `f32` before Futhark 0.25.36.
def with_sign_of (sign: f64) (size: f64): f64 =
  if f64.to_bits sign >> 63 == 1 then -size else size

def c128_sqrt ((a, b): c128): c128 =
  if f64.isinf b then (f64.inf, b) else
  let (w, k) = c128_in_range (a, b)
  let root = f64.sqrt (0.5 * c128_abs w + 0.5 * f64.abs w.0) * 2 ** (k / 2)
  let other = if root == 0 then 0 else f64.abs b / (2 * root)
  in if a < 0 then (other, with_sign_of b root) else (root, with_sign_of b other)

-- `factor e^x`, which may fit even if `e^x` does not.
def times_exp (factor: f64) (x: f64): f64 =
  let quarter = f64.exp (0.25 * x)
  in if factor == 0 then factor
     else if x >= 700 then factor * quarter * quarter * quarter * quarter
     else factor * f64.exp x

def c128_exp ((a, b): c128): c128 = (times_exp (f64.cos b) a, times_exp (f64.sin b) a)

def c128_log (z: c128): c128 =
  let (w, k) = c128_in_range z
  in (f64.log (c128_abs w) + k * f64.log 2, c128_arg z)

def c128_log2 (z: c128): c128 = c128_div (c128_log z) (f64.log 2, 0)

def c128_log10 (z: c128): c128 = c128_div (c128_log z) (f64.log 10, 0)

def c128_log1p ((a, b): c128): c128 =
  if f64.hypot a b < 0.5
  then (0.5 * f64.log1p (a * a + b * b + 2 * a), f64.atan2 b (1 + a))
  else c128_log (1 + a, b)

-- `a cosh y + i b sinh y`.
def hyperbolic (a: f64) (b: f64) (y: f64): c128 =
  if f64.abs y > 700
  then (times_exp (0.5 * a) (f64.abs y), times_exp (0.5 * b * f64.sgn y) (f64.abs y))
  else (a * f64.cosh y, b * f64.sinh y)

def c128_sin ((a, b): c128): c128 = hyperbolic (f64.sin a) (f64.cos a) b

def c128_cos ((a, b): c128): c128 = hyperbolic (f64.cos a) (-(f64.sin a)) b

-- Kahan's formula, which does not cancel near the poles.
def c128_tanh ((a, b): c128): c128 =
  if f64.abs a > 20 then (f64.sgn a, 4 * f64.sin b * f64.cos b * f64.exp (-2 * f64.abs a)) else
  let (t, s) = (f64.tan b, f64.sinh a)
  let below = 1 + (1 + t * t) * s * s
  in ((1 + t * t) * f64.cosh a * s / below, t / below)

def c128_pow (z: c128) ((a, b): c128): c128 =
  let repeated w = loop power = (1, 0) for k < i64.f64 (f64.abs a) do if k == 0 then w else c128_mul power w
  in if b == 0 && a == f64.floor a && f64.abs a < 100 then
       let power = repeated z
       in if a >= 0 then power
          else if c128_abs power > 1e-307 && c128_abs power < f64.inf then c128_div (1, 0) power
          else repeated (c128_div (1, 0) z)
     else if z == (0, 0) && a > 0 then z
     else c128_exp (c128_mul (a, b) (c128_log z))

def c64_widened ((a, b): c64): c128 = (f64.f32 a, f64.f32 b)

def c64_narrowed ((a, b): c128): c64 = (f32.f64 a, f32.f64 b)

def nearest_f16 (a: f64): f16 =
  let exponent = u64.max (1023 - 14) ((f64.to_bits a >> 52) & 0x7ff)
  let unit = f64.from_bits ((exponent - 10) << 52)
  let rounded = f64.round (a / unit) * unit
  in f16.f64 (if f64.abs rounded > 65504 then rounded * f64.inf else rounded)

-- Makes room for a slice at `position`, by doubling.
def with_room 't (position: i64) (store: *[]t): *[]t =
  if position < length store then store else store ++ store

-- The last slice for a position wins.
def put_each [n] [m] 't (array: *[n]t) (positions: [m]i64) (slices: [m]t): *[n]t =
  if m < 64 then loop array for k < m do array with [positions[k]] = slices[k]
  else let last = hist i64.max (-1) n positions (iota m)
       in scatter array (map2 (\i k -> if last[i] == k then i else -1) positions (iota m)) slices
