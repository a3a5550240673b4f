use std::sync::Arc;

use ferry_datatype::{Constructor, Datatype, Error, MAX_NESTING, Predefined, Unit};

fn named(named: Predefined) -> Arc<Datatype> {
    Datatype::predefined(named).clone()
}

#[test]
fn named_types_have_the_c_layout() {
    use Predefined::*;
    for (pair, size, extent) in
        [(DoubleInt, 12, 16), (ShortInt, 6, 8), (LongDoubleInt, 20, 32), (TwoInt, 8, 8)]
    {
        assert_eq!(
            (named(pair).size(), named(pair).extent(), named(pair).elements_in(size)),
            (size, extent, Some(2))
        );
    }
    for &each in Predefined::ALL {
        assert_eq!((named(each).size(), named(each).uniform()), (each.size(), Some(each)));
    }
}

#[test]
fn huge_types_cost_only_their_arguments() {
    let mut doubled = named(Predefined::Char);
    for level in 0..60 {
        let fields = vec![(1, 0, doubled.clone()), (1, (3 << level) / 2 + 1, doubled)];
        doubled = Datatype::new(Constructor::Struct(fields)).unwrap();
    }
    assert_eq!(doubled.size(), 1 << 60);
    let copy = Datatype::from_bytes(&doubled.to_bytes()).unwrap();
    let mut last = Vec::new();
    copy.runs(copy.size() - 1, 1, |at, length| last.push((at, length)));
    assert_eq!(last, [(doubled.extent() - 1, 1)]);
    assert_eq!(Datatype::contiguous(8, &doubled).unwrap_err(), Error::Overflow);
    assert_eq!(
        Datatype::vector(2, 1, isize::MAX, &named(Predefined::Int)).unwrap_err(),
        Error::Overflow
    );
}

#[test]
fn nesting_works_up_to_the_limit_and_is_refused_past_it() {
    let deepen =
        |of| Datatype::new(Constructor::Struct(vec![(1, 0, named(Predefined::Char)), (1, 4, of)]));
    let deepest = (0..MAX_NESTING).try_fold(named(Predefined::Short), |of, _| deepen(of)).unwrap();
    let mut runs = 0;
    Datatype::from_bytes(&deepest.to_bytes())
        .unwrap()
        .runs(0, deepest.size() - 1, |_, _| runs += 1);
    assert_eq!(
        (runs, deepest.elements_in(deepest.size())),
        (MAX_NESTING + 1, Some(MAX_NESTING + 1))
    );
    assert_eq!(deepen(deepest).unwrap_err(), Error::TooDeep);
}

#[test]
fn displacements_may_be_addresses() {
    let (first, second, mut packed) = (7i32, 9i32, [0i32; 2]);
    let displacements = [&second, &first]
        .map(|value| std::ptr::from_ref(value).expose_provenance() as isize)
        .into();
    let call = Constructor::IndexedBlock {
        length: 1,
        displacements,
        unit: Unit::Bytes,
        of: named(Predefined::Int),
    };
    // SAFETY: the displacements are the addresses of two ints.
    unsafe {
        Datatype::new(call).unwrap().pack(std::ptr::null(), 0, packed.as_mut_ptr().cast(), 8)
    };
    assert_eq!(packed, [9, 7]);
}

#[test]
fn external32_narrows_longs_and_refuses_to_lose_bits() {
    let (mut external, mut native) = ([0; 4], [0; 8]);
    Predefined::Long.to_external32(&(-2i64).to_le_bytes(), &mut external).unwrap();
    assert_eq!(external, [0xff, 0xff, 0xff, 0xfe]);
    Predefined::Long.read_external32(&external, &mut native);
    assert_eq!(i64::from_le_bytes(native), -2);
    Predefined::UnsignedLong.read_external32(&external, &mut native);
    assert_eq!(u64::from_le_bytes(native), 0xffff_fffe);
    let lost = Predefined::Long.to_external32(&(1i64 << 31).to_le_bytes(), &mut external);
    assert_eq!(lost, Err(Error::Unrepresentable { of: Predefined::Long, value: 1 << 31 }));
}

#[test]
fn file_layouts_scale_items_but_not_bytes() {
    let in_file = |unit| {
        let call = Constructor::Vector {
            count: 2,
            length: 1,
            stride: 16,
            unit,
            of: named(Predefined::Long),
        };
        Datatype::new(call)
            .unwrap()
            .with_element_sizes(Predefined::external32_size)
            .unwrap()
            .extent()
    };
    assert_eq!((in_file(Unit::Items), in_file(Unit::Bytes)), (68, 20));
}
