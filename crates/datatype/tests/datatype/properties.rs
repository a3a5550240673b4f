use ferry_datatype::{Constructor, Datatype};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::model::{Model, datatypes};

const COUNT: usize = 3;

fn displacements(datatype: &Datatype, offset: usize, len: usize) -> Vec<isize> {
    let mut bytes: Vec<isize> = Vec::new();
    datatype.runs(offset, len, |at, length| {
        assert!(length > 0 && bytes.last() != Some(&(at - 1)), "runs are merged");
        bytes.extend(at..at + length as isize);
    });
    bytes
}

/// Patterned memory for `COUNT` items, and the displacement of its first byte.
fn memory(datatype: &Datatype) -> (Vec<u8>, isize) {
    let span = datatype.span(COUNT).unwrap();
    ((0..span.len()).map(|at| (at % 251) as u8).collect(), span.start)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn bounds_follow_the_type_map(datatype in datatypes()) {
        let model = Model::of(&datatype);
        let bytes = model.bytes(1);
        prop_assert_eq!((datatype.size(), datatype.lb(), datatype.extent()), (bytes.len(), model.lb(), model.extent()));
        let low = bytes.iter().min().copied().unwrap_or(0);
        let high = bytes.iter().max().map_or(0, |last| last + 1);
        prop_assert_eq!((datatype.true_lb(), datatype.true_extent()), (low, high - low));
        prop_assert_eq!(datatype.ascending_runs().is_some(), bytes.is_sorted_by(|a, b| a < b));
        for count in 1..=COUNT {
            let bytes = model.bytes(count);
            if let Some(start) = datatype.dense_offset(count) {
                prop_assert!(bytes.iter().copied().eq(start..start + bytes.len() as isize));
            } else {
                prop_assert!(bytes.windows(2).any(|two| two[1] != two[0] + 1));
            }
        }
    }

    #[test]
    fn any_stretch_is_copied_exactly(datatype in datatypes(), from: Index, length: Index) {
        let all = Model::of(&datatype).bytes(COUNT);
        let offset = from.index(all.len() + 1);
        let places = &all[offset..][..length.index(all.len() - offset + 1)];
        prop_assert_eq!(displacements(&datatype, offset, places.len()), places);

        let mut covered = vec![Vec::new(); places.len()];
        datatype.patterns(offset, places.len(), |it| {
            for (row, byte) in (0..it.count).flat_map(|row| (0..it.length).map(move |byte| (row, byte))) {
                covered[it.packed_at + row * it.packed_stride + byte].push(it.at + row as isize * it.stride + byte as isize);
            }
        });
        prop_assert_eq!(covered, places.iter().map(|&at| vec![at]).collect::<Vec<_>>());

        let (mut memory, first) = memory(&datatype);
        let mut packed = vec![0xff; places.len() + 1];
        // SAFETY: the memory spans the items, and `packed` holds the stretch.
        unsafe { datatype.pack(memory.as_ptr().wrapping_offset(-first), offset, packed.as_mut_ptr(), places.len()) };
        let expected: Vec<_> = places.iter().map(|at| memory[(at - first) as usize]).chain([0xff]).collect();
        prop_assert_eq!(&packed, &expected);

        let incoming: Vec<_> = (0..places.len()).map(|at| !(at as u8)).collect();
        let mut expected = memory.clone();
        places.iter().zip(&incoming).for_each(|(at, byte)| expected[(at - first) as usize] = *byte);
        // SAFETY: as above.
        unsafe { datatype.unpack(memory.as_mut_ptr().wrapping_offset(-first), offset, incoming.as_ptr(), places.len()) };
        prop_assert_eq!(memory, expected);
    }

    #[test]
    fn elements_are_counted_and_hashed(datatype in datatypes(), pick: Index) {
        let model = Model::of(&datatype);
        let elements: Vec<_> = (0..COUNT).flat_map(|_| model.elements()).collect();
        let some = pick.index(elements.len() + 1);
        let bytes = elements[..some].iter().map(|named| named.size()).sum();
        prop_assert_eq!(datatype.elements_in(bytes), Some(some));
        prop_assert_eq!(datatype.bytes_of_elements(some), Some(bytes));
        if elements.get(some).is_some_and(|next| next.size() > 1) {
            prop_assert_eq!(datatype.elements_in(bytes + 1), None);
        }
        let fields = elements.iter().map(|named| (1, 0, Datatype::predefined(*named).clone()));
        let flat = Datatype::new(Constructor::Struct(fields.collect())).unwrap();
        prop_assert_eq!(datatype.prefix_hash(bytes), flat.prefix_hash(bytes));
        prop_assert!(some == elements.len() || datatype.prefix_hash(bytes) != flat.prefix_hash(flat.size()));
    }

    #[test]
    fn external32_reverses_each_element(datatype in datatypes()) {
        let (memory, first) = memory(&datatype);
        let model = Model::of(&datatype);
        let mut expected: Vec<_> = model.bytes(COUNT).iter().map(|at| memory[(at - first) as usize]).collect();
        let mut rest = &mut expected[..];
        for named in (0..COUNT).flat_map(|_| model.elements()) {
            rest.split_off_mut(..named.size()).unwrap().reverse();
        }
        let mut external = vec![0; COUNT * datatype.external32_size()];
        let mut restored = vec![0; memory.len()];
        let fetch = |range: std::ops::Range<usize>| {
            model.bytes(COUNT)[range].iter().map(|at| memory[(at - first) as usize]).collect()
        };
        datatype.to_external32(COUNT, &mut external, fetch).unwrap();
        datatype.read_external32(COUNT, &external, |offset, packed| {
            model.bytes(COUNT)[offset..].iter().zip(packed).for_each(|(at, byte)| restored[(at - first) as usize] = *byte);
        });
        prop_assert_eq!(external, expected);
        prop_assert!(model.bytes(COUNT).iter().map(|at| (at - first) as usize).all(|at| restored[at] == memory[at]));
    }

    #[test]
    fn descriptions_survive_the_wire_and_damage(datatype in datatypes(), place: Index, noise: u8) {
        let mut bytes = datatype.to_bytes();
        let copy = Datatype::from_bytes(&bytes).unwrap();
        let length = COUNT * datatype.size();
        prop_assert_eq!(displacements(&copy, 0, length), displacements(&datatype, 0, length));
        prop_assert_eq!(copy.uniform(), datatype.uniform());

        prop_assert!(Datatype::from_bytes(&bytes[..place.index(bytes.len())]).is_err());
        *place.get_mut(&mut bytes) = noise;
        if let Ok(other) = Datatype::from_bytes(&bytes) {
            let span = other.span(1).unwrap();
            prop_assert!(displacements(&other, 0, other.size().min(4000)).iter().all(|at| span.contains(at)));
        }
    }
}
