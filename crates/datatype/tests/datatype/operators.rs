use ferry_datatype::{Constructor, Datatype, Kernel, Operator, Predefined};
use proptest::prelude::*;

/// Applies a kernel at an odd address, into a third buffer and into each operand.
fn apply(kernel: Kernel, left: &[u8], right: &[u8]) -> Vec<u8> {
    let [apart, on_left, on_right] = [2, 0, 1].map(|target| {
        let mut memory = [&[0], left, right, &vec![0; left.len()]].concat();
        let start = memory.as_mut_ptr();
        let buffer = |index: usize| start.wrapping_add(1 + index * left.len());
        // SAFETY: three buffers of one length that are either the same or apart.
        unsafe { kernel.apply(buffer(0), buffer(1), buffer(target), left.len()) };
        memory[1 + target * left.len()..][..left.len()].to_vec()
    });
    assert_eq!((&apart, &apart), (&on_left, &on_right));
    apart
}

fn reduce(operator: Operator, named: Predefined, left: &[u8], right: &[u8]) -> Vec<u8> {
    apply(Kernel::find(operator, named).unwrap(), left, right)
}

macro_rules! check {
    ($pairs:expr, $named:ident as $type:ty, |$a:ident, $b:ident| { $($operator:ident => $result:expr,)* }) => {{
        let pairs = || $pairs.iter().map(|&(a, b)| (a as $type, b as $type));
        let left: Vec<_> = pairs().flat_map(|pair| pair.0.to_ne_bytes()).collect();
        let right: Vec<_> = pairs().flat_map(|pair| pair.1.to_ne_bytes()).collect();
        $(
            let expected: Vec<_> = pairs().flat_map(|($a, $b)| <$type>::to_ne_bytes($result)).collect();
            let got = reduce(Operator::$operator, Predefined::$named, &left, &right);
            prop_assert_eq!(got, expected, "{}", stringify!($operator $named));
        )*
    }};
}

macro_rules! check_integers {
    ($pairs:expr, $($named:ident as $type:ty),*) => {$(
        check!($pairs, $named as $type, |a, b| {
            Max => a.max(b), Min => a.min(b), Sum => a.wrapping_add(b), Prod => a.wrapping_mul(b),
            Band => a & b, Bor => a | b, Bxor => a ^ b,
            Land => (a != 0 && b != 0).into(), Lor => (a != 0 || b != 0).into(), Lxor => ((a != 0) != (b != 0)).into(),
        });
    )*};
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn native_types_match_plain_arithmetic(
        pairs in prop::collection::vec((prop_oneof![-1..2i64, any::<i64>()], prop_oneof![-1..2i64, any::<i64>()]), 0..150),
    ) {
        check_integers!(pairs, SignedChar as i8, Byte as u8, Short as i16, UnsignedShort as u16, Int as i32,
            Unsigned as u32, Long as i64, UnsignedLong as u64, Integer16 as i128);
        check!(pairs, Float as f32, |a, b| { Max => a.max(b), Min => a.min(b), Sum => a + b, Prod => a * b, });
        check!(pairs, Double as f64, |a, b| { Sum => a + b, Prod => a * b, Land => (a != 0.0 && b != 0.0).into(), });
    }
}

/// A small whole number in an IEEE format with that many bits of exponent, big-endian.
fn ieee(value: i32, size: usize) -> Vec<u8> {
    let exponent_bits = [5, 8, 11, 15][size.ilog2() as usize - 1];
    let (fraction_bits, power) =
        (8 * size as u32 - 1 - exponent_bits, value.unsigned_abs().ilog2());
    let exponent = (1u128 << (exponent_bits - 1)) - 1 + u128::from(power);
    let fraction = u128::from(value.unsigned_abs() - (1 << power)) << (fraction_bits - power);
    let bits = u128::from(value < 0) << (8 * size - 1) | exponent << fraction_bits | fraction;
    bits.to_be_bytes()[16 - size..].to_vec()
}

#[test]
fn every_float_format_computes() {
    use Predefined::*;
    let formats = [
        (Real2, Complex4),
        (Float, Complex8),
        (Double, Complex16),
        (LongDouble, CLongDoubleComplex),
        (Real16, Complex32),
    ];
    for (real, complex) in formats {
        let numbers = |values: &[i32]| {
            let external: Vec<_> =
                values.iter().flat_map(|&value| ieee(value, real.size())).collect();
            let mut native = vec![0; external.len()];
            real.read_external32(&external, &mut native);
            native
        };
        let (left, right) = (numbers(&[3, -2]), numbers(&[5, -7]));
        assert_eq!(reduce(Operator::Sum, real, &left, &right), numbers(&[8, -9]), "{real:?}");
        assert_eq!(reduce(Operator::Prod, real, &left, &right), numbers(&[15, 14]), "{real:?}");
        assert_eq!(reduce(Operator::Max, real, &left, &right), numbers(&[5, -2]), "{real:?}");
        assert_eq!(reduce(Operator::Lor, real, &left, &right), numbers(&[1, 1]), "{real:?}");
        assert_eq!(
            reduce(Operator::Prod, complex, &left, &right),
            numbers(&[1, -31]),
            "{complex:?}"
        );
    }
}

#[test]
fn ties_go_to_the_lower_index() {
    let pairs = |pairs: [(f64, i32); 3]| {
        pairs.map(|(value, at)| [&value.to_ne_bytes()[..], &at.to_ne_bytes()].concat()).concat()
    };
    let (left, right) =
        (pairs([(1.0, 5), (2.0, 5), (3.0, -1)]), pairs([(2.0, 6), (2.0, 4), (3.0, 4)]));
    assert_eq!(
        reduce(Operator::Maxloc, Predefined::DoubleInt, &left, &right),
        pairs([(2.0, 6), (2.0, 4), (3.0, -1)])
    );
    assert_eq!(
        reduce(Operator::Minloc, Predefined::DoubleInt, &left, &right),
        pairs([(1.0, 5), (2.0, 4), (3.0, -1)])
    );

    let unnamed = Datatype::new(Constructor::ValueIndex {
        value: Predefined::Int8,
        index: Predefined::Uint8,
    })
    .unwrap();
    let kernel = Kernel::for_datatype(Operator::Minloc, &unnamed).unwrap();
    assert_eq!(apply(kernel, &[0xff, 9, 1, 200], &[1, 2, 1, 3]), [0xff, 9, 1, 3]);
}

#[test]
fn meaningless_pairs_have_no_kernel() {
    use {Operator::*, Predefined::*};
    for (operator, named) in
        [(Max, Complex), (Band, Double), (Sum, CBool), (Maxloc, Int), (Sum, TwoInt), (Sum, Packed)]
    {
        assert!(Kernel::find(operator, named).is_none(), "{operator:?} on {named:?}");
        assert_eq!(reduce(Replace, named, &[1; 16], &[2; 16]), [1; 16]);
        assert_eq!(reduce(NoOp, named, &[1; 16], &[2; 16]), [2; 16]);
    }
}
