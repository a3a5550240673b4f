//! Collective buffering: the file is cut into blocks that are dealt to a few ranks, the aggregators.
//! Each reads or writes its blocks whole, and trades the pieces with the ranks that own them.
//!
//! No lists of offsets travel. A rank sends its filetype and a stretch of it, and the aggregator
//! sends or receives with that type straight in its copy of the block.

use std::ops::Range;

use ferry_datatype::Datatype;
use ferry_engine::{Buffer, Entered, RequestId, Result, error};
use serde::{Deserialize, Serialize};

use crate::Direction;
use crate::hints::Choice;
use crate::independent::Transfer;
use crate::layout::{Stretch, Tiling};
use crate::stage::Stage;
use crate::team::{Tag, Team};

/// A filetype whose description is longer is replaced by the runs that each block needs.
const LONGEST_DESCRIPTION: usize = 4 << 10;
/// Two phases take a round for every stripe of the file, so they do not pay if less of it than
/// one part in this many is touched.
const SPARSEST: u64 = 64;

/// What all ranks know of a collective transfer.
struct Schedule {
    /// The part of the file that each rank's data spans.
    hulls: Vec<Range<u64>>,
    block_size: u64,
    aggregators: u64,
    blocks: Range<u64>,
}

/// Asks an aggregator to transfer a stretch within its block.
#[derive(Serialize, Deserialize)]
struct Order<'a> {
    origin: i64,
    tile: &'a [u8],
    start: usize,
    len: usize,
}

impl Transfer<'_> {
    /// Like [`run_alone`](Self::run_alone), together with every other rank of the team.
    pub fn run_together(
        &self,
        engine: &mut Entered<'_>,
        team: &Team,
        stage: &mut Stage,
    ) -> Result<usize> {
        let Some(schedule) = self.schedule(engine, team)? else {
            return self.run_alone(engine, stage);
        };
        let description = self.stretch.tiling.tile.to_bytes();
        let (mut moved, mut disk_result) = (0, Ok(()));
        for first in schedule.blocks.clone().step_by(schedule.aggregators as usize) {
            let blocks = first..schedule.blocks.end.min(first + schedule.aggregators);
            let (mut orders, mut pieces) = (Vec::new(), Vec::new());
            for block in blocks.clone().filter(|&block| schedule.touches(team.rank, block)) {
                let (skip, piece) = self.stretch.within(&schedule.range(block));
                let (aggregator, data) =
                    (schedule.aggregator(block), self.data.slice(skip, piece.len));
                orders.push(team.post(
                    engine,
                    aggregator,
                    Tag::Order,
                    order(&piece, &description)?,
                )?);
                pieces.push(match self.direction {
                    Direction::Write => team.send(engine, aggregator, Tag::Data, data)?,
                    Direction::Read => team.receive(engine, aggregator, Tag::Data, data)?,
                });
            }
            let own = blocks.into_iter().find(|&block| schedule.aggregator(block) == team.rank);
            let served = own.map(|block| self.aggregate(engine, team, &schedule, block, stage));
            // Even after a death, since the pieces are the program's memory.
            let (ordered, traded) = (wait_all(engine, orders), wait_all(engine, pieces));
            // The rounds go on after a disk fails, since the other ranks count on them.
            disk_result = disk_result.and(served.transpose()?.unwrap_or(Ok(())));
            moved += ordered.and(traded)?;
        }
        team.agree(engine, disk_result)?;
        Ok(if self.direction == Direction::Write { self.stretch.len } else { moved })
    }

    /// The same on all ranks: a schedule, or none if each does better alone.
    fn schedule(&self, engine: &mut Entered<'_>, team: &Team) -> Result<Option<Schedule>> {
        let choice = match self.direction {
            Direction::Read => self.hints.collective_reads,
            Direction::Write => self.hints.collective_writes,
        };
        let refuses = self.is_atomic || self.grain.is_none() || choice == Choice::Disable;
        let hull = if refuses { 0..0 } else { self.stretch.hull() };
        let runs = self.stretch.len / self.grain.unwrap_or(1).max(1);
        let (block_size, aggregators) = self.hints.file_domains(team.size);
        let all = team.gather(
            engine,
            [
                hull.start,
                hull.end,
                self.stretch.len as u64,
                runs as u64,
                refuses.into(),
                (choice == Choice::Enable).into(),
                block_size as u64,
                aggregators as u64,
                self.hints.striping.map_or(0, |striping| striping.unit() as u64),
            ],
        )?;
        let sum =
            |column: usize| all.iter().fold(0, |sum: u64, row| sum.saturating_add(row[column]));
        let (bytes, runs, refusals) = (sum(2), sum(3), sum(4));
        // Hints should be the same everywhere; rank 0's count.
        let [.., is_forced, block_size, aggregators, stripe] = all[0];
        let hulls: Vec<_> = all.iter().map(|row| row[0]..row[1]).collect();

        let mut sorted: Vec<_> = hulls.iter().filter(|hull| !hull.is_empty()).collect();
        sorted.sort_by_key(|hull| hull.start);
        let (Some(first), Some(end)) = (sorted.first(), sorted.iter().map(|hull| hull.end).max())
        else {
            return Ok(None);
        };
        let interleaves = sorted.windows(2).any(|two| two[1].start < two[0].end);
        // Hosts that write into one stripe take its lock from each other.
        let shares_stripes = self.direction == Direction::Write
            && sorted.len() > 1
            && bytes / runs.max(sorted.len() as u64) < stripe;
        let pays = shares_stripes
            || (interleaves && bytes / runs.max(1) < self.direction.longest_run_to_gather());
        if refusals > 0 || (end - first.start) / SPARSEST > bytes || !(pays || is_forced == 1) {
            return Ok(None);
        }
        let blocks = first.start / block_size..end.div_ceil(block_size);
        Ok(Some(Schedule { hulls, block_size, aggregators, blocks }))
    }

    /// Serves the orders for one block. The inner result is the disk's.
    fn aggregate(
        &self,
        engine: &mut Entered<'_>,
        team: &Team,
        schedule: &Schedule,
        block: u64,
        stage: &mut Stage,
    ) -> Result<Result<()>> {
        let clients = (0..team.size).filter(|&rank| schedule.touches(rank, block));
        let pieces: Vec<_> = clients
            .map(|rank| Ok((rank, read_order(&team.collect(engine, rank, Tag::Order)?)?)))
            .collect::<Result<_>>()?;
        let hulls = pieces.iter().filter(|(_, piece)| piece.len > 0).map(|(_, piece)| piece.hull());
        stage.move_to(
            hulls.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default(),
        );

        let mut requests = Vec::new();
        if self.direction == Direction::Write {
            for (rank, piece) in &pieces {
                // SAFETY: the requests are waited for before the stage is stored.
                requests
                    .push(team.receive(engine, *rank, Tag::Data, unsafe { stage.buffer(piece) })?);
            }
            wait_all(engine, requests)?;
            engine.unlocked(|| pieces.iter().for_each(|(_, piece)| stage.mark(piece)));
            return Ok(self.on_disk(engine, || stage.store(self.disk, self.may_map())));
        }
        let loaded = self.on_disk(engine, || stage.load(self.disk));
        for (rank, piece) in &pieces {
            let data = match loaded {
                // SAFETY: the requests are waited for before this returns.
                Ok(end) => unsafe { stage.buffer(&piece.part(0, piece.bytes_before(end))) },
                Err(_) => Buffer::empty(),
            };
            requests.push(team.send(engine, *rank, Tag::Data, data)?);
        }
        wait_all(engine, requests)?;
        Ok(loaded.map(drop))
    }
}

impl Direction {
    /// Longer runs do better with a system call each. Writes to one file queue on a lock in the kernel,
    /// which makes each of them cost more.
    fn longest_run_to_gather(self) -> u64 {
        match self {
            Self::Read => 8 << 10,
            Self::Write => 32 << 10,
        }
    }
}

impl Schedule {
    fn range(&self, block: u64) -> Range<u64> {
        block * self.block_size..(block + 1) * self.block_size
    }

    fn touches(&self, rank: usize, block: u64) -> bool {
        let (hull, range) = (&self.hulls[rank], self.range(block));
        hull.start < range.end && range.start < hull.end
    }

    /// Aggregators are spread evenly over the ranks, and so over the hosts.
    fn aggregator(&self, block: u64) -> usize {
        (block % self.aggregators * self.hulls.len() as u64 / self.aggregators) as usize
    }
}

fn order(piece: &Stretch, description: &[u8]) -> Result<Vec<u8>> {
    let encode = |piece: &Stretch, tile| {
        let order = Order { origin: piece.tiling.origin, tile, start: piece.start, len: piece.len };
        postcard::to_stdvec(&order).map_err(|cause| error!(Intern, "{cause}"))
    };
    if description.len() <= LONGEST_DESCRIPTION {
        return encode(piece, description);
    }
    let listed = piece.listed()?;
    encode(&listed, &listed.tiling.tile.to_bytes())
}

fn read_order(bytes: &[u8]) -> Result<Stretch> {
    let Order { origin, tile, start, len } = postcard::from_bytes(bytes)
        .map_err(|cause| error!(Intern, "a damaged order for file data: {cause}"))?;
    Tiling { origin, tile: Datatype::from_bytes(tile)? }.stretch(start, len)
}

/// Waits for every request, even after one fails, and gives the bytes received.
fn wait_all(engine: &mut Entered<'_>, requests: Vec<RequestId>) -> Result<usize> {
    let results: Vec<_> =
        requests.into_iter().map(|request| engine.wait(request).into_result()).collect();
    results.into_iter().map(|status| Ok(status?.bytes)).sum()
}
