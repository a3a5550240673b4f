//! The hints that tune transfers. As the standard asks, one that makes no sense is ignored.

use ferry_engine::Info;
use ferry_params::{Settings, io};

use crate::striping::Striping;

const MOST_BUFFER_SIZE: usize = 1 << 30;

#[derive(Clone, Copy)]
pub(crate) struct Hints {
    /// Bytes of the file that are staged in memory at a time.
    pub buffer_size: usize,
    /// How many ranks touch the file in a collective transfer.
    pub aggregators: usize,
    pub collective_reads: Choice,
    pub collective_writes: Choice,
    /// Whether small runs may be written through a mapping, which stands in for ROMIO's sieving.
    pub maps_writes: bool,
    pub permissions: u32,
    /// That of the open file, on Lustre.
    pub striping: Option<Striping>,
}

/// Whether collective calls transfer in two phases.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Choice {
    Automatic,
    Enable,
    Disable,
}

impl Hints {
    pub fn new(settings: &Settings, hosts: usize) -> Self {
        Self {
            buffer_size: settings.get(&io::BUFFER_SIZE),
            aggregators: hosts.saturating_mul(settings.get(&io::AGGREGATORS_PER_HOST)),
            collective_reads: Choice::Automatic,
            collective_writes: Choice::Automatic,
            maps_writes: settings.get(&io::SIEVE_WRITES),
            permissions: 0o666,
            striping: None,
        }
    }

    /// The stripes that a new file is to have. The second names are Open MPI's.
    pub fn wanted_striping(info: &Info) -> Striping {
        let number =
            |keys: [&str; 2]| keys.iter().find_map(|key| info.get(key)?.trim().parse().ok());
        Striping::wanted(
            number(["striping_unit", "stripe_size"]),
            number(["striping_factor", "stripe_width"]),
        )
    }

    /// The size of the blocks of a transfer in two phases, and how many ranks they are dealt to.
    pub fn file_domains(&self, ranks: usize) -> (usize, usize) {
        let (size, aggregators) = (self.buffer_size, self.aggregators.min(ranks));
        self.striping.map_or((size, aggregators), |striping| striping.align(size, aggregators))
    }

    pub fn update(&mut self, info: &Info) {
        let text = |key| info.get(key).map(str::trim);
        let number = |key| text(key)?.parse().ok().filter(|&number: &usize| number > 0);
        let choice = |key| Choice::parse(text(key)?);
        self.buffer_size =
            number("cb_buffer_size").unwrap_or(self.buffer_size).min(MOST_BUFFER_SIZE);
        self.aggregators = number("cb_nodes").unwrap_or(self.aggregators);
        let both = choice("collective_buffering")
            .map(|choice| if choice == Choice::Disable { choice } else { Choice::Automatic });
        self.collective_reads = choice("romio_cb_read").or(both).unwrap_or(self.collective_reads);
        self.collective_writes =
            choice("romio_cb_write").or(both).unwrap_or(self.collective_writes);
        self.maps_writes =
            choice("romio_ds_write").map_or(self.maps_writes, |choice| choice != Choice::Disable);
        self.permissions = text("file_perm")
            .and_then(|octal| u32::from_str_radix(octal, 8).ok())
            .unwrap_or(self.permissions);
    }

    pub fn to_info(self, ranks: usize) -> Info {
        let mut info = Info::default();
        let buffers = [self.collective_reads, self.collective_writes] != [Choice::Disable; 2];
        info.set("collective_buffering", buffers.to_string());
        let (block_size, aggregators) = self.file_domains(ranks);
        info.set("cb_buffer_size", block_size.to_string());
        info.set("cb_nodes", aggregators.to_string());
        if let Some(striping) = self.striping {
            info.set("striping_unit", striping.unit().to_string());
            info.set("striping_factor", striping.factor().to_string());
        }
        info.set("romio_cb_read", self.collective_reads.name());
        info.set("romio_cb_write", self.collective_writes.name());
        info.set(
            "romio_ds_write",
            if self.maps_writes { Choice::Automatic } else { Choice::Disable }.name(),
        );
        info
    }
}

impl Choice {
    fn parse(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "automatic" => Some(Self::Automatic),
            "enable" | "true" => Some(Self::Enable),
            "disable" | "false" => Some(Self::Disable),
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Automatic => "automatic",
            Self::Enable => "enable",
            Self::Disable => "disable",
        }
    }
}
