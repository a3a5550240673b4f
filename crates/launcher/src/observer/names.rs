//! Words for the ranks' stacks.

use std::collections::BTreeMap;

use ferry_bootstrap::stack;
use ferry_diagnosis::Frame;
use ferry_symbols::{Place, Symbols};

#[derive(Default)]
pub struct Names {
    symbols: Symbols,
    callers: BTreeMap<Vec<Frame>, String>,
}

impl Names {
    /// The place in the program that a stack comes from.
    pub fn caller(&mut self, frames: &[Frame]) -> String {
        if let Some(name) = self.callers.get(frames) {
            return name.clone();
        }
        let name = self.symbols.caller(frames).unwrap_or_else(|| stack::plain_name(frames));
        self.callers.entry(frames.into()).or_insert(name).clone()
    }

    pub fn expand(&mut self, text: &str) -> String {
        stack::expand(text, |frames| self.caller(frames))
    }

    /// A line for each call of the stack that `mark` stands for.
    pub fn backtrace(&mut self, mark: &str) -> String {
        stack::expand(mark, |frames| {
            let places = self.symbols.describe(frames).into_iter().enumerate();
            places.map(|(depth, place)| format!("\n  #{depth:<2} {place}")).collect()
        })
    }

    /// The program's own calls, from `main` inwards.
    pub fn calls(&mut self, frames: &[Frame]) -> Vec<String> {
        let places = self.symbols.describe(frames);
        let is_main = |it: &Place| !it.frame.is_script() && it.function.as_deref() == Some("main");
        let end = places.iter().position(is_main).map_or(places.len(), |at| at + 1);
        places[..end].iter().rev().filter(|it| it.is_users()).map(Place::to_string).collect()
    }
}
