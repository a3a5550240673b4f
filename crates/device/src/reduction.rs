//! Applying a predefined operator on the GPU.

use crate::cuda::kernels::reduction_name;
use crate::options::options;
use crate::{Items, Result, workplace};
use ferry_datatype::{Operator, Predefined};

/// An operator on one type of element.
pub struct Reduction {
    kernel: String,
    element: usize,
}

impl Reduction {
    /// `None` unless there is such a kernel, and kernels may be used.
    pub fn find(operator: Operator, element: Predefined) -> Option<Self> {
        let kernel = reduction_name(operator, element).filter(|_| options().uses_kernels)?;
        Some(Self { kernel, element: element.size() })
    }

    /// Computes `out = left op right`. False, with nothing done, unless each is an aligned run that the
    /// kernels of one context can reach.
    ///
    /// # Safety
    /// All three are equally long and lent for this call. `out` is one of the others or overlaps neither.
    pub unsafe fn apply(&self, operands @ [_, _, out]: [Items; 3]) -> Result<bool> {
        let aligned = |items: Items| items.run().filter(|start| start % self.element == 0);
        let ([Some(left), Some(right), Some(result)], Some(home)) =
            (operands.map(aligned), out.home())
        else {
            return Ok(false);
        };
        let count = out.len / self.element;
        workplace::at(&home, |current, place| {
            let kernels_for = |items: Items| place.queue.kernels_for(&items.home()?);
            let [Some(kernels), Some(_), Some(_)] = operands.map(kernels_for) else {
                return Ok(false);
            };
            let (arguments, stream) = ([left, right, result, count], place.queue.stream);
            // SAFETY: the caller's promise.
            unsafe { current.launch((kernels, &self.kernel), (1, count), &arguments, stream) }?;
            current.finish(stream).map(|()| true)
        })
    }
}
