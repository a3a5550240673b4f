//! Reads the stacks of ranks from outside, as a debugger does. A rank that is not in MPI cannot be asked for its own.

use std::collections::HashMap;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ferry_bootstrap::stack::{Registers, Tables};
use ferry_diagnosis::Frame;
use object::{Object, ObjectSection, ObjectSegment, ReadCache, ReadRef};

use crate::system::trace::visit_stopped;

const DEPTH: usize = 64;
/// The library that the kernel maps into each process, and that has no file.
const KERNELS_LIBRARY: &str = "[vdso]";

/// What unwinding needs of a file.
struct Image {
    /// Each segment's bytes in the file, and its address.
    segments: Vec<(Range<u64>, u64)>,
    /// `.eh_frame_hdr` and `.eh_frame`, with their addresses.
    sections: [(u64, Vec<u8>); 2],
}

struct Mapping<'a> {
    addresses: Range<u64>,
    offset: u64,
    path: &'a str,
}

/// The main thread's frames of each process, innermost first. There are none where the system forbids this.
pub fn read(processes: &[u32]) -> Vec<Vec<Frame>> {
    let (mut stacks, mut images) = (vec![Vec::new(); processes.len()], HashMap::new());
    visit_stopped(processes, |index, registers| {
        unwind(processes[index], Registers::at_stop(registers), &mut images, &mut stacks[index]);
    });
    stacks
}

fn unwind(
    process: u32,
    mut frame: Registers,
    images: &mut HashMap<String, Option<Image>>,
    frames: &mut Vec<Frame>,
) -> Option<()> {
    let maps = fs::read(format!("/proc/{process}/maps")).ok()?;
    let (maps, memory) =
        (String::from_utf8_lossy(&maps), File::open(format!("/proc/{process}/mem")).ok()?);
    let mappings: Vec<_> = maps.lines().filter_map(Mapping::parse).collect();
    let mut read_word = |address: usize| {
        let mut word = [0; size_of::<usize>()];
        memory.read_exact_at(&mut word, address as u64).ok().map(|()| usize::from_ne_bytes(word))
    };
    for _ in 0..DEPTH {
        let address = frame.instruction() as u64;
        let mapping = mappings.iter().find(|it| it.addresses.contains(&address))?;
        let image =
            images.entry(mapping.path.into()).or_insert_with(|| mapping.load(&memory)).as_ref()?;
        let in_file = address - mapping.addresses.start + mapping.offset;
        let (bytes, start) = image.segments.iter().find(|(bytes, _)| bytes.contains(&in_file))?;
        let offset = start + (in_file - bytes.start);
        if mapping.path != KERNELS_LIBRARY {
            frames.push(Frame { object: mapping.path.into(), offset, function: None });
        }
        let base = address.wrapping_sub(offset);
        let [index, entries] = image
            .sections
            .each_ref()
            .map(|(at, bytes)| (base.wrapping_add(*at) as usize, &bytes[..]));
        frame = frame.caller(&Tables { index, entries }, &mut read_word)?;
    }
    Some(())
}

impl<'a> Mapping<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let [range, _, offset, _, _, path] = line.splitn(6, ' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let ((start, end), number) =
            (range.split_once('-')?, |text| u64::from_str_radix(text, 16).ok());
        Some(Self {
            addresses: number(start)?..number(end)?,
            offset: number(offset)?,
            path: path.trim(),
        })
    }

    fn load(&self, memory: &File) -> Option<Image> {
        if self.path == KERNELS_LIBRARY {
            let mut bytes = vec![0; (self.addresses.end - self.addresses.start) as usize];
            memory.read_exact_at(&mut bytes, self.addresses.start).ok()?;
            return Image::parse(&bytes[..]);
        }
        Image::parse(&ReadCache::new(
            Path::new(self.path).is_file().then(|| File::open(self.path).ok())??,
        ))
    }
}

impl Image {
    fn parse<'a>(data: impl ReadRef<'a>) -> Option<Self> {
        let file = object::File::parse(data).ok()?;
        let section = |name| {
            let section = file.section_by_name(name)?;
            Some((section.address(), section.data().ok()?.to_vec()))
        };
        let segments = file.segments().map(|segment| {
            let (start, length) = segment.file_range();
            (start..start + length, segment.address())
        });
        Some(Self {
            segments: segments.collect(),
            sections: [section(".eh_frame_hdr")?, section(".eh_frame")?],
        })
    }
}
