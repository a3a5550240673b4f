//! Reads `data/functions.txt`.

use crate::{Constants, FACES, Kind, constants, entries};

/// One MPI procedure, with its `_c` form if it has one.
#[derive(Debug)]
pub struct Function {
    /// The C name, such as `MPI_Send`.
    pub name: &'static str,
    /// The parameters of the `_c` form, or of the only form.
    pub parameters: Vec<Parameter>,
    /// Whether the parameters end in `...`.
    pub variadic: bool,
    /// What it returns, if not an error code.
    pub returns: Option<Kind>,
    /// The name of the Rust function that implements it.
    pub body: String,
    marks: Vec<&'static str>,
}

/// One parameter of a function.
#[derive(Debug)]
pub struct Parameter {
    /// Its name in the standard.
    pub name: &'static str,
    /// What it holds.
    pub kind: Kind,
    /// Who writes it.
    pub direction: Direction,
    /// Whether C declares it `const`.
    pub constant: bool,
    /// What stands in its brackets, if it has any: a parameter, a limit, or nothing.
    pub length: Option<&'static str>,
    /// Whether only the `_c` form has it.
    pub wide_only: bool,
    /// Whether its body serves several kinds of handle.
    pub any: bool,
}

/// Who writes a parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    /// The caller.
    In,
    /// MPI.
    Out,
    /// Both.
    InOut,
}

impl Function {
    /// Whether the table gives it `mark`, such as `hot`.
    pub fn is(&self, mark: &str) -> bool {
        self.marks.contains(&mark)
    }

    /// Whether `face`, one of [`FACES`], has it.
    pub fn is_on(&self, face: &str) -> bool {
        let only = self.marks.iter().find_map(|mark| mark.strip_prefix("on="));
        only.is_none_or(|faces| faces.split(',').any(|name| name == face))
    }

    /// The name of each C form, and whether it is the `_c` one.
    pub fn forms(&self) -> Vec<(String, bool)> {
        let large = self.is("large").then(|| (format!("{}_c", self.name), true));
        [(self.name.to_owned(), false)].into_iter().chain(large).collect()
    }
}

/// Every function, in the table's order.
pub fn functions() -> Vec<Function> {
    let constants = constants();
    entries(include_str!("../data/functions.txt"))
        .map(|line| {
            function(line, &constants)
                .unwrap_or_else(|| panic!("functions.txt: cannot read `{line}`"))
        })
        .collect()
}

fn function(line: &'static str, constants: &Constants) -> Option<Function> {
    let (name, rest) = line.split_once('(')?;
    let (list, rest) = rest.split_once(')')?;
    let parameters = list.split(',').map(str::trim).filter(|text| !matches!(*text, "" | "..."));
    let mut function = Function {
        name,
        parameters: parameters.map(|text| parameter(text, constants)).collect::<Option<_>>()?,
        variadic: list.ends_with("..."),
        returns: None,
        body: name.split_once('_')?.1.to_lowercase(),
        marks: Vec::new(),
    };
    let mut words = rest.split_whitespace();
    while let Some(word) = words.next() {
        match word {
            "->" => function.returns = Some(Kind::parse(words.next()?, constants)?),
            "=" => function.body = words.next()?.into(),
            "large" | "hot" | "local" | "glance" | "anytime" | "tool" | "collective" | "extra"
            | "refused" => function.marks.push(word),
            _ if word.strip_prefix("on=")?.split(',').all(|face| FACES.contains(&face)) => {
                function.marks.push(word)
            }
            _ => return None,
        }
    }
    Some(function)
}

fn parameter(text: &'static str, constants: &Constants) -> Option<Parameter> {
    let (text, length) = match text.split_once('[') {
        Some((text, length)) => (text, Some(length.strip_suffix(']')?)),
        None => (text, None),
    };
    let mut words = text.split_whitespace().peekable();
    let mut has = |word| words.next_if_eq(&word).is_some();
    let wide_only = has("wide");
    let direction = match (has("out"), has("inout")) {
        (true, _) => Direction::Out,
        (_, true) => Direction::InOut,
        _ => Direction::In,
    };
    let (constant, any) = (has("const"), has("any"));
    let kind = words.next()?;
    let name = words.next().unwrap_or(kind);
    Some(Parameter {
        name,
        kind: Kind::parse(kind, constants)?,
        direction,
        constant,
        length,
        wide_only,
        any,
    })
}
