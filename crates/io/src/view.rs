//! What one rank sees of a file.

use std::sync::Arc;

use ferry_datatype::{Datatype, Predefined};
use ferry_engine::{Result, error};

use crate::Representation;
use crate::layout::{Stretch, Tiling};

/// The arguments of `MPI_File_set_view`, and what follows from them.
pub struct View {
    /// The unit of offsets and file pointers.
    pub etype: Arc<Datatype>,
    /// The pattern of the bytes that are seen.
    pub filetype: Arc<Datatype>,
    /// How elements are stored.
    pub representation: Representation,
    pub(crate) tiling: Tiling,
    /// Bytes of an etype in the file; never zero.
    pub(crate) unit: usize,
    /// The runs in a tile, if they ascend.
    runs: Option<usize>,
}

impl View {
    /// The offset in the file where the view begins.
    pub fn displacement(&self) -> i64 {
        self.tiling.origin
    }

    /// The offset in the file of the etype at `offset` in the view.
    pub fn byte_offset(&self, offset: i64) -> Result<u64> {
        let position = self.position_of(offset)?;
        self.tiling.stretch(position, self.tiling.tile.size().min(1))?;
        Ok(self.tiling.offset_of(position))
    }

    pub(crate) fn whole_file() -> Result<Self> {
        let byte = Datatype::predefined(Predefined::Byte);
        Self::new(0, byte.clone(), byte.clone(), Representation::Native)
    }

    /// May call the program's converter.
    pub(crate) fn new(
        origin: i64,
        etype: Arc<Datatype>,
        filetype: Arc<Datatype>,
        representation: Representation,
    ) -> Result<Self> {
        if origin < 0 {
            return Err(error!(Arg, "the displacement ({origin}) is negative"));
        }
        let (unit, tile) =
            (representation.in_file(&etype)?.size().max(1), representation.in_file(&filetype)?);
        if !tile.size().is_multiple_of(unit) {
            return Err(error!(
                Arg,
                "the filetype has {} bytes, which is no whole number of etypes of {unit}",
                tile.size()
            ));
        }
        let runs = tile.ascending_runs();
        Ok(Self { etype, filetype, representation, tiling: Tiling { origin, tile }, unit, runs })
    }

    /// Converts etypes to bytes of the stream.
    pub(crate) fn position_of(&self, offset: i64) -> Result<usize> {
        let position =
            offset.checked_mul(self.unit as i64).and_then(|bytes| usize::try_from(bytes).ok());
        position.ok_or_else(|| {
            error!(
                Arg,
                "the offset {offset} is {}",
                if offset < 0 { "negative" } else { "too large" }
            )
        })
    }

    /// Converts bytes of the stream to etypes.
    pub(crate) fn offset_at(&self, position: usize) -> i64 {
        position.div_ceil(self.unit) as i64
    }

    /// The usual length of the runs of `stretch`, if they ascend through the file. The standard lets
    /// a view for reading show a byte twice.
    pub(crate) fn grain(&self, stretch: &Stretch) -> Option<usize> {
        let tile = &self.tiling.tile;
        if stretch.len == 0 || tile.dense_offset(2).is_some() {
            return Some(stretch.len);
        }
        let in_one_tile = stretch.start % tile.size() + stretch.len <= tile.size();
        let runs = self.runs.filter(|_| in_one_tile || tile.extent() >= tile.true_extent())?;
        Some((tile.size() / runs).min(stretch.len))
    }
}

/// The standard's rule for the types of a view: displacements are not negative and never decrease, and
/// only a file for reading may show a byte twice.
pub(crate) fn check_order(role: &str, datatype: &Datatype, is_writable: bool) -> Result<()> {
    if datatype.true_lb() < 0 {
        return Err(error!(Io, "the {role} has a negative displacement ({})", datatype.true_lb()));
    }
    if datatype.ascending_runs().is_some() {
        return Ok(());
    }
    let (mut previous, mut decreases) = (0, false);
    datatype
        .runs(0, datatype.size(), |at, _| decreases |= at < std::mem::replace(&mut previous, at));
    if decreases {
        Err(error!(Io, "the displacements of the {role} decrease"))
    } else if is_writable {
        Err(error!(
            Io,
            "the {role} overlaps itself, which needs a file opened with MPI_MODE_RDONLY"
        ))
    } else {
        Ok(())
    }
}
