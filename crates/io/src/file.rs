//! An open file, and the calls that manage it.

use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use ferry_datatype::Datatype;
use ferry_engine::{CommId, Entered, Info, Result, error};
use parking_lot::Mutex;

use crate::backlog::Backlog;
use crate::disk::Disk;
use crate::hints::Hints;
use crate::shared_pointer::SharedPointer;
use crate::stage::Stage;
use crate::striping::Striping;
use crate::team::Team;
use crate::turns::Turns;
use crate::view::check_order;
use crate::{Access, Direction, OpenMode, Representation, View};

/// A file that the ranks of a communicator have opened together. Threads may share it.
pub struct File {
    name: String,
    pub(crate) mode: OpenMode,
    pub(crate) disk: Disk,
    pub(crate) team: Team,
    pub(crate) shared: SharedPointer,
    pub(crate) turns: Turns,
    pub(crate) backlog: Backlog,
    /// Never held while waiting.
    pub(crate) state: Mutex<State>,
}

pub(crate) struct State {
    pub view: Arc<View>,
    pub hints: Hints,
    pub is_atomic: bool,
    /// The individual file pointer, in bytes of the view's stream.
    pub position: usize,
    /// A split collective that has begun, and the bytes it moved.
    pub split: Option<(Access, usize)>,
    /// Taken out for the length of a transfer.
    pub stage: Stage,
}

impl File {
    /// Opens `name` on all ranks of `comm`, or on none.
    pub fn open(
        engine: &mut Entered<'_>,
        comm: CommId,
        name: &Path,
        mode: OpenMode,
        info: &Info,
    ) -> Result<Self> {
        if engine.comm(comm)?.is_inter {
            return Err(error!(Comm, "a file cannot be opened on an intercommunicator"));
        }
        let team = Team::new(engine, comm, format!("the file {name:?}"))?;
        let mut hints = Hints::new(&engine.settings, team.hosts(engine)?);
        hints.update(info);
        let (disk, position, shared, turns) =
            match open_everywhere(engine, &team, name, mode, hints, Hints::wanted_striping(info)) {
                Ok(opened) => opened,
                Err(error) => return team.disband(engine).and(Err(error)),
            };
        hints.striping = engine.unlocked(|| Striping::of(disk.as_fd()));
        let view = Arc::new(View::whole_file()?);
        let state =
            State { view, hints, is_atomic: false, position, split: None, stage: Stage::default() };
        Ok(Self {
            name: name.to_string_lossy().into(),
            mode,
            disk,
            team,
            shared,
            turns,
            backlog: Backlog::default(),
            state: Mutex::new(state),
        })
    }

    /// Collective. Afterwards the file may only be dropped, whatever the result.
    pub fn close(&self, engine: &mut Entered<'_>) -> Result<()> {
        self.backlog.finish(engine);
        let flushed = if self.mode.contains(OpenMode::RDONLY) {
            Ok(())
        } else {
            engine.unlocked(|| self.disk.finish_writes())
        };
        let mut result = self.team.agree(engine, flushed);
        if self.mode.contains(OpenMode::DELETE_ON_CLOSE) {
            result = result.and(self.team.on_leader(engine, |_| crate::delete(self.disk.path())));
        }
        result
            .and(self.shared.close(engine))
            .and(self.turns.close(engine))
            .and(self.team.disband(engine))
    }

    /// The mode that it was opened with.
    pub fn mode(&self) -> OpenMode {
        self.mode
    }

    /// A private communicator of the ranks that opened it.
    pub fn comm(&self) -> CommId {
        self.team.comm
    }

    /// Its length in bytes.
    pub fn size(&self) -> Result<u64> {
        self.disk.size()
    }

    /// Collective: cuts or extends the file.
    pub fn set_size(&self, engine: &mut Entered<'_>, size: i64) -> Result<()> {
        self.change_size(engine, size, Disk::set_size)?;
        // A MooseFS client holds on to the length that its own writes gave the file.
        let is_stale = self.disk.has_private_cache()
            && engine.unlocked(|| self.disk.size()).is_ok_and(|seen| seen != size as u64);
        let repeat = || self.disk.set_size(size as u64);
        let repeated = match is_stale {
            true => self.turns.access(engine, &self.disk, Direction::Write, false, repeat),
            false => Ok(()),
        };
        self.team.agree(engine, repeated)
    }

    /// Collective: reserves storage for the first `size` bytes.
    pub fn preallocate(&self, engine: &mut Entered<'_>, size: i64) -> Result<()> {
        self.change_size(engine, size, Disk::preallocate)
    }

    /// Collective: sends all ranks' writes to storage.
    pub fn sync(&self, engine: &mut Entered<'_>) -> Result<()> {
        self.backlog.finish(engine);
        let flushed = engine.unlocked(|| self.disk.sync());
        self.team.agree(engine, flushed)
    }

    /// The hints in use.
    pub fn info(&self) -> Info {
        let mut info = self.state.lock().hints.to_info(self.team.size);
        info.set("filename", self.name.as_str());
        info
    }

    /// Takes over those hints that mean something here.
    pub fn set_info(&self, info: &Info) {
        self.state.lock().hints.update(info);
    }

    /// Whether each read and write is indivisible.
    pub fn is_atomic(&self) -> bool {
        self.state.lock().is_atomic
    }

    /// Collective: turns atomic mode on or off.
    pub fn set_atomic(&self, engine: &mut Entered<'_>, is_atomic: bool) -> Result<()> {
        self.backlog.finish(engine);
        self.team.check_same(engine, "the atomicity", is_atomic.into())?;
        if is_atomic {
            self.turns.prepare(engine, &self.team)?;
        }
        self.state.lock().is_atomic = is_atomic;
        Ok(())
    }

    /// This rank's view.
    pub fn view(&self) -> Arc<View> {
        self.state.lock().view.clone()
    }

    /// Collective: changes the view and rewinds both file pointers. With no `displacement` the view begins
    /// at the shared file pointer. Types whose bytes do not ascend, which the standard forbids, work
    /// if the caller `allows_disorder`.
    pub fn set_view(
        &self,
        engine: &mut Entered<'_>,
        displacement: Option<i64>,
        etype: Arc<Datatype>,
        filetype: Arc<Datatype>,
        representation: Representation,
        allows_disorder: bool,
    ) -> Result<()> {
        let is_writable = !self.mode.contains(OpenMode::RDONLY);
        let order = if allows_disorder {
            Ok(())
        } else {
            check_order("etype", &etype, is_writable).and(check_order(
                "filetype",
                &filetype,
                is_writable,
            ))
        };
        let origin = match displacement {
            Some(origin) => Ok(origin),
            None if self.mode.contains(OpenMode::SEQUENTIAL) => {
                self.team.agree(engine, Ok(()))?;
                self.view().byte_offset(self.shared_position(engine)?).map(|offset| offset as i64)
            }
            None => Err(error!(
                Arg,
                "MPI_DISPLACEMENT_CURRENT needs a file opened with MPI_MODE_SEQUENTIAL"
            )),
        };
        let view =
            engine.unlocked(|| View::new(order.and(origin)?, etype, filetype, representation));
        let view = Arc::new(self.team.agree(engine, view)?);
        self.team.on_leader(engine, |engine| self.shared.set(engine, 0))?;
        let mut state = self.state.lock();
        (state.view, state.position) = (view, 0);
        Ok(())
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        if self.mode.contains(OpenMode::RDONLY) {
            return Err(error!(ReadOnly, "{:?} was opened with MPI_MODE_RDONLY", self.name));
        }
        Ok(())
    }

    pub(crate) fn check_readable(&self) -> Result<()> {
        if self.mode.contains(OpenMode::WRONLY) {
            return Err(error!(Access, "{:?} was opened with MPI_MODE_WRONLY", self.name));
        }
        Ok(())
    }

    pub(crate) fn check_seekable(&self) -> Result<()> {
        if self.mode.contains(OpenMode::SEQUENTIAL) {
            return Err(error!(
                UnsupportedOperation,
                "{:?} was opened with MPI_MODE_SEQUENTIAL, which allows only access at the shared file pointer",
                self.name
            ));
        }
        Ok(())
    }

    fn change_size(
        &self,
        engine: &mut Entered<'_>,
        size: i64,
        change: fn(&Disk, u64) -> Result<()>,
    ) -> Result<()> {
        self.check_writable()?;
        self.backlog.finish(engine);
        self.team.check_same(engine, "the size", size)?;
        let size = u64::try_from(size).map_err(|_| error!(Arg, "the size ({size}) is negative"))?;
        let published = engine.unlocked(|| self.disk.publish());
        self.team.agree(engine, published)?;
        self.team.on_leader(engine, |engine| {
            self.turns.access(engine, &self.disk, Direction::Write, false, || {
                // An NFS client skips a change to the size that it believes the file has.
                self.disk.refresh()?;
                change(&self.disk, size)?;
                self.disk.publish()
            })
        })?;
        let refreshed = engine.unlocked(|| self.disk.refresh());
        self.team.agree(engine, refreshed)
    }
}

/// Rank 0 goes first, so that exactly one rank creates the file. Also gives where the file pointers start.
fn open_everywhere(
    engine: &mut Entered<'_>,
    team: &Team,
    name: &Path,
    mode: OpenMode,
    hints: Hints,
    striping: Striping,
) -> Result<(Disk, usize, SharedPointer, Turns)> {
    team.check_same(engine, "the access mode", mode.bits().into())?;
    mode.check()?;
    let open = |engine: &mut Entered<'_>| {
        let disk = engine.unlocked(|| {
            let creates = team.rank == 0 && mode.contains(OpenMode::CREATE);
            let is_made = creates && striping.create(name, hints.permissions);
            Disk::open(name, mode, creates && !is_made, hints.permissions)
        })?;
        let position = if mode.contains(OpenMode::APPEND) { disk.size()? as usize } else { 0 };
        Ok((disk, position))
    };
    let first = (team.rank == 0).then(|| open(engine)).transpose();
    let opened = team.agree(engine, first)?.map_or_else(|| open(engine), Ok);
    let (disk, position) = team.agree(engine, opened)?;
    let turns = Turns::new(engine, team, &disk, mode)?;
    Ok((disk, position, SharedPointer::new(engine, team, position)?, turns))
}
