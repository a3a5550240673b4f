//! Writes the entry point of a procedure: it converts each argument by its kind, and calls the C function.

use ferry_c_declarations::{Direction, Kind, Parameter};
use ferry_fortran_declarations::{Interface, Procedure};

use crate::faces::kind_name;

/// Whether the entry point is under `src/`, as are those with a callback's state or the arguments of a spawn.
pub fn is_written_by_hand(procedure: &Procedure) -> bool {
    procedure.function.name == "MPI_Get_version"
        || procedure.parameters().any(|it| it.name == "extra_state" || it.kind == Kind::Strings)
}

/// The entry point of `procedure`.
pub fn entry(procedure: &Procedure) -> String {
    let mut entry = Entry { procedure, before: String::new(), after: String::new() };
    let words: Vec<_> = procedure.c_parameters().map(|it| entry.argument(it)).collect();
    let mut call = format!("c::P{}({})", procedure.c_name(), words.join(", "));
    let Entry { mut before, mut after, .. } = entry;
    if has_sections(procedure) {
        before = format!("let mut sections = Sections::new(Use::{});\n{before}", use_of(procedure));
        let (name, subject) = (procedure.function.name, subject(procedure));
        call = format!(
            "match sections.refusal() {{ None => {call}, Some(why) => why.raise({name:?}, {subject}) }}"
        );
        let request = if procedure.makes_request() { "Some(request)" } else { "None" };
        after += &format!("sections.finish(result_, {request});\n");
    }

    let mut declared: String =
        procedure.parameters().map(|it| format!("{}: Ref, ", it.name)).collect();
    let (result, end) = if procedure.has_ierror() {
        declared += "ierror: Ref, ";
        ("()", "ierror.set_code(result_)")
    } else {
        (crate::result_type(procedure.function), "result_")
    };
    let strings = procedure.parameters().filter(|parameter| parameter.kind == Kind::String);
    declared.extend(strings.map(|string| format!("{}_length: usize, ", string.name)));
    format!(
        "#[unsafe(no_mangle)]\nunsafe extern \"C\" fn {}({declared}) -> {result} {{\n\
         {before}let result_ = {call};\n{after}{end}\n}}\n\n",
        procedure.entry_name()
    )
}

/// The `BIND(C)` forms of `procedure` and its profiling twin, if it has them.
pub fn bound_to_c(procedure: &Procedure) -> String {
    let (mut declared, mut imported, mut passed) = (String::new(), String::new(), String::new());
    for parameter in procedure.parameters() {
        let name = parameter.name;
        declared += &format!("{name}: Ref, ");
        if procedure.is_buffer(parameter) {
            imported += "_: *const Converted, ";
            passed += &format!("Converted::room().fill({name}), ");
        } else {
            imported += "_: Ref, ";
            passed += &format!("{name}, ");
        }
    }
    let form = |prefix| {
        let label = procedure.binding_label(prefix)?;
        let ordinary = format!("{prefix}{}_", procedure.specific_name()).to_lowercase();
        Some(format!(
            "#[unsafe(no_mangle)]\nunsafe extern \"C\" fn ferry_{label}({declared}ierror: Ref) {{\n\
             unsafe extern \"C\" {{ fn {ordinary}({imported}_: Ref); }}\n{ordinary}({passed}ierror)\n}}\n\n"
        ))
    };
    ["", "P"].into_iter().filter_map(form).collect()
}

struct Entry<'a> {
    procedure: &'a Procedure,
    /// The statements before the call.
    before: String,
    /// The statements after it.
    after: String,
}

impl Entry<'_> {
    /// The word that C gets for `parameter`.
    fn argument(&mut self, parameter: &'static Parameter) -> String {
        let (procedure, name) = (self.procedure, parameter.name);
        let is_value = parameter.direction == Direction::In && parameter.length.is_none();
        match parameter.kind {
            _ if procedure.is_absent(parameter) => "0".into(),
            _ if self.describes_section(parameter) => format!("{name}_"),
            _ if procedure.is_buffer(parameter) => self.buffer(parameter),
            _ if procedure.is_detached_buffer(parameter) => {
                let finish = if procedure.interface.is_f08() { "give_to" } else { "ignore" };
                self.local(name, "Detached::default()", &format!("{finish}({name})"))
            }
            Kind::Handle(kind) => self.handle(parameter, kind),
            Kind::Status => format!("{name}.status()"),
            Kind::String => self.string(parameter),
            Kind::Callback(_) => format!("callbacks::plain({name})"),
            Kind::Attribute if is_value => format!("attributes::to_c({})", self.integer(parameter)),
            Kind::Attribute => {
                let key = self.before_in_list(parameter).name;
                let finish = format!("finish({key}, {name}, {})", procedure.is_wide(parameter));
                self.local(name, "AttributeOut::new()", &finish)
            }
            Kind::Family("keyval") if is_value => format!("attributes::key({name})"),
            Kind::Integer(_) | Kind::Family(_) if is_value => self.integer(parameter),
            _ if name.ends_with("weights") => format!("{name}.weights()"),
            _ if name == "index" && parameter.length.is_none() => {
                self.local(name, "IndexOut::new()", "finish(index)")
            }
            _ if name == "outcount" => {
                self.local(name, "IndexOut::new()", "finish_list(outcount, array_of_indices)")
            }
            _ if is_room(parameter) => {
                self.local(name, &format!("Room::new({name})"), &format!("finish({name})"))
            }
            _ => format!("{name}.address()"),
        }
    }

    fn integer(&self, parameter: &Parameter) -> String {
        let method = if self.procedure.is_wide(parameter) { "wide" } else { "int" };
        format!("{}.{method}()", parameter.name)
    }

    fn handle(&mut self, parameter: &Parameter, kind: &'static str) -> String {
        let (name, kind) = (parameter.name, format!("Kind::{}", kind_name(kind)));
        let finish = format!("finish({kind}, {name})");
        let Some(length) = parameter.length else {
            return match parameter.direction {
                Direction::In => format!("{name}.handle({kind})"),
                Direction::Out => self.local(name, "HandleOut::unwritten()", &finish),
                // Fortran may pass it a constant.
                Direction::InOut if self.procedure.function.name == "MPI_Cancel" => {
                    format!("HandleOut::new({kind}, {name}).address()")
                }
                Direction::InOut => {
                    self.local(name, &format!("HandleOut::new({kind}, {name})"), &finish)
                }
            };
        };
        let is_neighbourly = self.procedure.function.name.contains("eighbor");
        let length = match (self.procedure.parameters().find(|it| it.name == length), name) {
            (Some(length), _) => self.integer(length),
            (None, "sendtypes") if is_neighbourly => "lengths::degrees(comm).1".into(),
            (None, _) if is_neighbourly => "lengths::degrees(comm).0".into(),
            (None, "sendtypes") => "lengths::peers_unless_in_place(comm, sendbuf_)".into(),
            (None, _) => "lengths::peers(comm)".into(),
        };
        let method = if parameter.direction == Direction::Out { "unwritten" } else { "read" };
        self.before += &format!(
            "let mut {name}_ = Handles::default();\nlet {name}_address = {name}_.{method}({kind}, {name}, {length});\n"
        );
        if parameter.direction != Direction::In {
            self.after += &format!("{name}_.{finish};\n");
        }
        format!("{name}_address")
    }

    fn string(&mut self, parameter: &'static Parameter) -> String {
        let name = parameter.name;
        if parameter.direction == Direction::Out {
            let previous = self.before_in_list(parameter);
            let is_bounded = is_room(previous) || previous.name == "valuelen";
            let room = if is_bounded { self.integer(previous) } else { "0".into() };
            let finish = format!("finish({name}, {name}_length)");
            return self.local(name, &format!("TextOut::new({room})"), &finish);
        }
        let keeps_indent = self.procedure.function.name.ends_with("_set_name") || name == "string";
        let method = if keeps_indent { "indented" } else { "trimmed" };
        self.before += &format!("let {name}_ = Text::{method}({name}, {name}_length);\n");
        format!("{name}_.address()")
    }

    fn buffer(&mut self, parameter: &'static Parameter) -> String {
        let (name, is_written) = (parameter.name, !parameter.constant);
        self.before += &if self.procedure.interface != Interface::F08 {
            format!("let {name}_ = {name}.buffer();\n")
        } else if !has_sections(self.procedure) {
            format!("let {name}_ = sections::first_element({name});\n")
        } else if let Some([count, datatype]) = self.description_of(parameter) {
            let (words, count, datatype) = (self.integer(count), count.name, datatype.name);
            format!(
                "let [{name}_, {count}_, {datatype}_] = \
                 sections.data({name}, {words}, {datatype}.handle(Kind::Datatype), {is_written});\n"
            )
        } else {
            format!("let {name}_ = sections.buffer({name}, {is_written});\n")
        };
        format!("{name}_")
    }

    /// The count and datatype that describe this buffer alone, and that a datatype for the section may replace.
    fn description_of(&self, buffer: &Parameter) -> Option<[&'static Parameter; 2]> {
        let function = self.procedure.function;
        let mut rest = function.parameters.iter().skip_while(|it| it.name != buffer.name).skip(1);
        let (count, datatype) = (rest.next()?, rest.next()?);
        let is_replaceable = has_sections(self.procedure)
            && self.procedure.buffers_outlast_call()
            && !function.is("collective")
            && self.procedure.is_buffer(buffer)
            && count.name.ends_with("count")
            && datatype.kind == Kind::Handle("datatype");
        is_replaceable.then_some([count, datatype])
    }

    fn describes_section(&self, parameter: &Parameter) -> bool {
        let mut described =
            self.procedure.parameters().filter_map(|it| self.description_of(it)).flatten();
        described.any(|it| it.name == parameter.name)
    }

    /// The parameter before this one, or this one if it is the first.
    fn before_in_list(&self, parameter: &'static Parameter) -> &'static Parameter {
        self.procedure
            .parameters()
            .take_while(|it| it.name != parameter.name)
            .last()
            .unwrap_or(parameter)
    }

    /// A variable that C writes, and that `finish` then passes on.
    fn local(&mut self, name: &str, value: &str, finish: &str) -> String {
        self.before += &format!("let mut {name}_ = {value};\n");
        self.after += &format!("{name}_.{finish};\n");
        format!("{name}_.address()")
    }
}

/// Whether the parameter says how long a string may be, and then how long it is.
fn is_room(parameter: &Parameter) -> bool {
    matches!(parameter.name, "buflen" | "pset_len")
}

/// Whether a buffer may be an array section of which more than the first element's address matters.
fn has_sections(procedure: &Procedure) -> bool {
    let name = procedure.function.name;
    let takes_an_address = name.ends_with("_end")
        || ["MPI_Get_address", "MPI_Free_mem", "MPI_Win_detach"].contains(&name)
        || ["MPI_Fetch_and_op", "MPI_Compare_and_swap"].contains(&name);
    procedure.interface == Interface::F08 && procedure.has_buffer() && !takes_an_address
}

/// The variant of `sections::Use`.
fn use_of(procedure: &Procedure) -> &'static str {
    match procedure.buffers_outlast_call() {
        false => "DuringCall",
        true if procedure.makes_request()
            && !procedure.has_window()
            && !procedure.is_partitioned() =>
        {
            "DuringRequest"
        }
        true => "Later",
    }
}

/// The object whose error handler hears that a section cannot be used.
fn subject(procedure: &Procedure) -> String {
    let found = procedure.parameters().find_map(|parameter| match parameter.kind {
        Kind::Handle(kind @ ("comm" | "win" | "file")) if parameter.direction == Direction::In => {
            Some(format!("Some((c{kind:?}, {}))", parameter.name))
        }
        _ => None,
    });
    found.unwrap_or("None".into())
}
