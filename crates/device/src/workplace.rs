//! What is kept for each context in which the program has had a buffer.

use crate::Result;
use crate::cuda::{Allocation, Context, Current, Driver, Module, Stream};
use crate::options::options;
use crate::sharing::Mappings;
use crate::staging::Pool;
use parking_lot::Mutex;

static WORKPLACES: Mutex<Vec<Workplace>> = Mutex::new(Vec::new());

pub(crate) struct Workplace {
    pub queue: Queue,
    pub pool: Pool,
    pub mappings: Mappings,
    /// GPU memory that reductions have given back: addresses and sizes.
    pub spare_scratch: Vec<(usize, usize)>,
    /// That of the pool's memory. If the driver no longer knows it, the program has destroyed or reset
    /// the context, and all of this has gone with it.
    pub id: u64,
}

/// Where a context's copies and kernels go.
pub(crate) struct Queue {
    pub stream: Stream,
    context: Context,
    /// The GPU, once the context is known to be its primary one.
    primary_of: Option<i32>,
    kernels: Option<Module>,
}

impl Queue {
    /// The kernels, if they may be used and can reach `allocation`.
    pub fn kernels_for(&self, allocation: &Allocation) -> Option<Module> {
        self.kernels.filter(|_| self.serves(allocation))
    }

    fn serves(&self, allocation: &Allocation) -> bool {
        match allocation.context {
            0 => self.primary_of == Some(allocation.ordinal),
            context => context == self.context,
        }
    }
}

/// Runs `work` with the context of `home` current, whichever the thread has.
pub(crate) fn at<R>(
    home: &Allocation,
    work: impl FnOnce(&Current, &mut Workplace) -> Result<R>,
) -> Result<R> {
    let driver = Driver::loaded().expect("it has told of the allocation");
    let mut all = WORKPLACES.lock();
    all.retain(|it| !it.queue.serves(home) || it.is_alive(driver));
    let index = match all.iter().position(|it| it.queue.serves(home)) {
        Some(index) => index,
        None => find_or_add(&mut all, driver, home)?,
    };
    work(&driver.enter(all[index].queue.context)?, &mut all[index])
}

/// Runs `work` in each workplace that `needs` it.
pub(crate) fn in_each(
    needs: impl Fn(&Workplace) -> bool,
    mut work: impl FnMut(&Current, &mut Workplace) -> Result<()>,
) -> Result<()> {
    let Some(driver) = Driver::loaded() else { return Ok(()) };
    let mut all = WORKPLACES.lock();
    let mut needy = all.iter_mut().filter(|it| needs(it) && it.is_alive(driver));
    needy.try_for_each(|it| work(&driver.enter(it.queue.context)?, it))
}

#[cold]
fn find_or_add(
    all: &mut Vec<Workplace>,
    driver: &'static Driver,
    home: &Allocation,
) -> Result<usize> {
    all.retain(|it| it.is_alive(driver));
    let primary_of = (home.context == 0).then_some(home.ordinal);
    let context = primary_of.map_or(Ok(home.context), |it| driver.primary_context(it))?;
    let index = all.iter().position(|it| it.queue.context == context).unwrap_or(all.len());
    if index == all.len() {
        all.push(Workplace::new(&driver.enter(context)?, context)?);
    }
    all[index].queue.primary_of = all[index].queue.primary_of.or(primary_of);
    Ok(index)
}

impl Workplace {
    fn new(current: &Current, context: Context) -> Result<Self> {
        let stream = current.new_stream(options().follows_default_stream)?;
        let pool = Pool::new(current, options().staging_bytes)?;
        let complain = |cause: &crate::Error| {
            ferry_bootstrap::warn(&format!("GPU memory is moved without kernels: {cause}"))
        };
        let load = || current.load_kernels().inspect_err(complain).ok();
        let kernels = options().uses_kernels.then(load).flatten();
        Ok(Self {
            id: current.driver().allocation_at(pool.address()).map_or(0, |it| it.id),
            queue: Queue { stream, context, primary_of: None, kernels },
            pool,
            mappings: Mappings::default(),
            spare_scratch: Vec::new(),
        })
    }

    fn is_alive(&self, driver: &Driver) -> bool {
        driver.allocation_at(self.pool.address()).is_some_and(|it| it.id == self.id)
    }
}
