//! Reads `data/constants.txt`.

use crate::entries;

/// Every constant of the three ABIs.
#[derive(Debug, Default)]
pub struct Constants {
    /// The predefined handles, by kind.
    pub handles: Vec<Handles>,
    /// The integers that are translated.
    pub families: Vec<Family>,
    /// The limits and sentinels, by C type.
    pub values: Vec<Values>,
}

/// The predefined handles of one kind.
#[derive(Debug)]
pub struct Handles {
    /// The kind, such as `comm`.
    pub kind: &'static str,
    /// The null handle, then the others.
    pub members: Vec<Handle>,
}

/// One predefined handle.
#[derive(Debug)]
pub struct Handle {
    /// Its name, and the integer that stands for it on each face. Open MPI uses that in Fortran only.
    pub constant: Constant,
    /// The object whose address is the handle in Open MPI.
    pub symbol: Option<&'static str>,
    /// What the engine calls it, unless it is null.
    pub engine_name: Option<&'static str>,
}

/// Integers that stand for the same things under different numbers.
#[derive(Debug)]
pub struct Family {
    /// Its name as a parameter kind.
    pub name: &'static str,
    /// The error class that a stranger raises.
    pub error: &'static str,
    /// The values that need no translation, as a Rust range.
    pub passes: Option<&'static str>,
    /// Whether the members are bits that combine.
    pub bits: bool,
    /// The named values.
    pub members: Vec<Constant>,
}

/// Limits or sentinels of one C type.
#[derive(Debug)]
pub struct Values {
    /// Their C type.
    pub c_type: &'static str,
    /// The named values.
    pub members: Vec<Constant>,
}

/// A named value.
#[derive(Debug)]
pub struct Constant {
    /// Its C name.
    pub name: &'static str,
    /// Its value on each of [`crate::FACES`] that has it.
    pub values: [Option<i64>; 3],
}

/// Every constant, in the table's order.
pub fn constants() -> Constants {
    let mut constants = Constants::default();
    let mut section = "";
    for line in entries(include_str!("../data/constants.txt")) {
        let words: Vec<_> = line.split_whitespace().collect();
        if !line.starts_with("MPI") {
            section = words[0];
        }
        constants
            .add(section, &words)
            .unwrap_or_else(|| panic!("constants.txt: cannot read `{line}`"));
    }
    constants
}

impl Constants {
    fn add(&mut self, section: &str, words: &[&'static str]) -> Option<()> {
        match (section, words) {
            (_, &["handles", kind]) => self.handles.push(Handles { kind, members: Vec::new() }),
            (_, &["values", c_type]) => self.values.push(Values { c_type, members: Vec::new() }),
            (_, &["family", name, error, ref rest @ ..]) => {
                let passes = if let &["passes", range] = rest { Some(range) } else { None };
                self.families.push(Family {
                    name,
                    error,
                    passes,
                    bits: rest == ["bits"],
                    members: Vec::new(),
                });
            }
            ("handles", &[ref head @ .., symbol, engine_name]) => {
                self.handles.last_mut()?.members.push(Handle {
                    constant: constant(head)?,
                    symbol: unless_dash(symbol),
                    engine_name: unless_dash(engine_name),
                })
            }
            ("family", _) => self.families.last_mut()?.members.push(constant(words)?),
            ("values", _) => self.values.last_mut()?.members.push(constant(words)?),
            _ => return None,
        }
        Some(())
    }
}

fn constant(words: &[&'static str]) -> Option<Constant> {
    let &[name, standard, mpich, openmpi] = words else { return None };
    let number = |text: &str| {
        text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| i64::from_str_radix(hex, 16))
    };
    let value = |text| unless_dash(text).map(number).transpose().ok();
    Some(Constant { name, values: [value(standard)?, value(mpich)?, value(openmpi)?] })
}

fn unless_dash(word: &'static str) -> Option<&'static str> {
    (word != "-").then_some(word)
}
