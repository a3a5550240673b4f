//! Draws an amount for each pair of ranks. A large job's ranks are folded into blocks.

use std::ops::Range;

use ferry_bootstrap::profile::PeerTotal;

use super::Measured;

const MAX_CELLS: u32 = 64;
/// Up to this many cells a side, each shows its amount.
const LABELLED_CELLS: u32 = 8;
const MAX_TICKS: usize = 16;
/// The picture's square, and the margin for its axes.
const SIDE: f64 = 400.0;
const MARGIN: f64 = 48.0;
/// Each of the shades, `s0` the darkest, stands for this many times less than the one before.
const STEP: u64 = 2;
const SHADES: u32 = 5;

pub struct HeatMap {
    pub rows: &'static str,
    pub columns: &'static str,
    /// Stands between the row's ranks and the column's in a cell's tip.
    pub verb: &'static str,
    pub amount: fn(&PeerTotal) -> u64,
    pub unit: fn(u64) -> String,
}

/// The ranks of a job in at most `most` blocks, all but the last of one size.
pub fn blocks(size: u32, most: u32) -> Vec<Range<u32>> {
    let width = size.div_ceil(most).max(1);
    (0..size).step_by(width as usize).map(|first| first..size.min(first + width)).collect()
}

/// Such as `rank 3` or `ranks 16–31`.
pub fn named(block: &Range<u32>) -> String {
    match block.len() {
        1 => format!("rank {}", block.start),
        _ => format!("ranks {}–{}", block.start, block.end - 1),
    }
}

impl HeatMap {
    pub fn draw(&self, job: &Measured) -> String {
        let blocks = blocks(job.size(), MAX_CELLS);
        let width = blocks[0].len();
        let mut amounts = vec![vec![0; blocks.len()]; blocks.len()];
        for (&rank, profile) in &job.ranks {
            for peer in &profile.peers {
                amounts[rank as usize / width][peer.rank as usize / width] += (self.amount)(peer);
            }
        }
        let most = amounts.iter().flatten().copied().max().unwrap_or(0);
        let (whole, middle) = (MARGIN + SIDE, MARGIN + SIDE / 2.0);
        let folded = if width > 1 {
            format!("<span>each cell sums {width} × {width} ranks</span>")
        } else {
            String::new()
        };
        format!(
            "<figure><svg class=map viewBox='0 0 {whole} {whole}' role=img aria-label='{rows} by {columns}'>\
             <rect class=none x={MARGIN} y={MARGIN} width={SIDE} height={SIDE} />\
             <text x={middle} y=12>{columns}</text><text transform='translate(8 {middle}) rotate(-90)'>{rows}</text>\
             {}{}</svg><figcaption class=legend>{}{folded}</figcaption></figure>",
            ticks(&blocks),
            self.cells(&blocks, &amounts, most),
            self.legend(most),
            rows = self.rows,
            columns = self.columns,
        )
    }

    fn cells(&self, blocks: &[Range<u32>], amounts: &[Vec<u64>], most: u64) -> String {
        let cell = SIDE / blocks.len() as f64;
        let mut svg = String::new();
        for (row, amounts) in amounts.iter().enumerate() {
            for (column, &amount) in amounts.iter().enumerate().filter(|(_, amount)| **amount > 0) {
                let [x, y] = [column, row].map(|place| MARGIN + place as f64 * cell);
                let (shade, text) =
                    ((most / amount).ilog(STEP).min(SHADES - 1), (self.unit)(amount));
                svg += &format!(
                    "<rect class=s{shade} x={x:.2} y={y:.2} width={side:.2} height={side:.2}><title>{} {} {}: {text}</title></rect>\n",
                    named(&blocks[row]),
                    self.verb,
                    named(&blocks[column]),
                    side = cell * 0.97,
                );
                if blocks.len() as u32 <= LABELLED_CELLS {
                    let [x, y] = [x, y].map(|edge| edge + cell / 2.0);
                    svg += &format!("<text class='in on{shade}' x={x:.1} y={y:.1}>{text}</text>");
                }
            }
        }
        svg
    }

    fn legend(&self, most: u64) -> String {
        let limits = (0..SHADES).rev().map(|shade| (shade, most / STEP.pow(shade)));
        let key =
            |(shade, limit)| format!("<span><i class=s{shade}></i>≤ {}</span>", (self.unit)(limit));
        limits.filter(|&(_, limit)| limit > 0).map(key).collect()
    }
}

fn ticks(blocks: &[Range<u32>]) -> String {
    let cell = SIDE / blocks.len() as f64;
    let most = if blocks[0].len() > 1 { MAX_TICKS / 2 } else { MAX_TICKS };
    let tick = |(place, block): (usize, &Range<u32>)| {
        let (along, rank) = (MARGIN + (place as f64 + 0.5) * cell, block.start);
        format!(
            "<text x={along:.1} y={}>{rank}</text><text class=left x={} y={along:.1}>{rank}</text>",
            MARGIN - 11.0,
            MARGIN - 5.0
        )
    };
    blocks.iter().enumerate().step_by(blocks.len().div_ceil(most)).map(tick).collect()
}
