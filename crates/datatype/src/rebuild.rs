//! Running a type's constructors again: in another process, or over elements of other sizes.

use std::collections::HashMap;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::predefined::Kind;
use crate::{BoundsRule, Constructor, Datatype, Predefined};

/// A constructor call that names earlier calls in a list by their position.
type Step = (Constructor<usize>, BoundsRule);

impl Datatype {
    /// Describes this type to another process of the job. The length is proportional to the
    /// arguments it was built with.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(&self.steps()).expect("a list of plain enums serialises")
    }

    /// The type that [`to_bytes`](Self::to_bytes) described. It passes through the constructors'
    /// checks again, so damaged input gives an error or a type whose bounds tell the truth.
    pub fn from_bytes(bytes: &[u8]) -> Result<Arc<Self>> {
        let (steps, []) =
            postcard::take_from_bytes::<Vec<Step>>(bytes).map_err(|_| Error::Damaged)?
        else {
            return Err(Error::Damaged);
        };
        replay(&steps, |constructor, rule| match constructor {
            Constructor::Named(named) => Ok(Self::predefined(named).clone()),
            derived => Self::build(derived, rule, false).map(Arc::new),
        })
    }

    /// This type as it lies in a file whose representation stores each basic element in
    /// `size_of` bytes, unaligned. Distances given in items scale; those given in bytes do not.
    pub fn with_element_sizes(
        &self,
        mut size_of: impl FnMut(Predefined) -> usize,
    ) -> Result<Arc<Self>> {
        replay(&self.steps(), |constructor, rule| {
            let size = match (
                &constructor,
                constructor.single_element().map(|named| (named, named.kind())),
            ) {
                (&Constructor::ValueIndex { value, index }, _)
                | (_, Some((_, Kind::Pair(value, index)))) => {
                    size_of(value).saturating_add(size_of(index))
                }
                (_, None | Some((_, Kind::Marker))) => {
                    return Self::build(constructor, rule, false).map(Arc::new);
                }
                (_, Some((named, _))) => size_of(named),
            };
            Self::contiguous(size, Self::predefined(Predefined::Byte))
        })
    }

    fn steps(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        self.record(&mut steps, &mut HashMap::new());
        steps
    }

    /// Lists each inner type once, however often it is used, and gives this one's position.
    fn record(&self, steps: &mut Vec<Step>, known: &mut HashMap<*const Self, usize>) -> usize {
        if let Some(&position) = known.get(&std::ptr::from_ref(self)) {
            return position;
        }
        for of in self.constructor().inner() {
            of.record(steps, known);
        }
        let call = self.constructor().map(|of| Ok(known[&Arc::as_ptr(of)]));
        steps.extend(call.map(|call| (call, self.rule)));
        known.insert(self, steps.len() - 1);
        steps.len() - 1
    }
}

fn replay(
    steps: &[Step],
    mut build: impl FnMut(Constructor, BoundsRule) -> Result<Arc<Datatype>>,
) -> Result<Arc<Datatype>> {
    let mut built: Vec<Arc<Datatype>> = Vec::with_capacity(steps.len());
    for (step, rule) in steps {
        let constructor =
            step.map(|&position| built.get(position).cloned().ok_or(Error::Damaged))?;
        built.push(build(constructor, *rule)?);
    }
    built.pop().ok_or(Error::Damaged)
}
