//! Writes an answer for people, for `grep` and `cut`, or as JSON.

use ferry_engine::device;
use ferry_params::{Component, Kind, Settings, Spec, Support, all, install_prefix};
use ferry_transport::fabrics::describe_ports;
use serde_json::{Map, Value, json};

use crate::query::Answer;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
const MPI_VERSION: &str = "5.0";
const FOLDERS: [(&str, &str); 5] = [
    ("prefix", ""),
    ("bindir", "/bin"),
    ("libdir", "/lib"),
    ("incdir", "/include"),
    ("sysconfdir", "/etc"),
];

pub struct Report<'a> {
    pub overview: bool,
    pub answer: Answer,
    pub settings: &'a Settings,
}

impl Report<'_> {
    pub fn text(&self) -> String {
        let mut sections = Vec::new();
        if self.overview {
            let versions = [
                ("Ferry MPI".to_owned(), VERSION.to_owned()),
                ("MPI API".into(), MPI_VERSION.into()),
            ];
            let components = components().map(|(framework, component)| {
                let aliases: String = component
                    .aliases
                    .iter()
                    .map(|alias| format!(", also called {alias}"))
                    .collect();
                (
                    format!("MCA {framework}"),
                    format!("{} ({}{aliases})", component.name, component.about),
                )
            });
            let ports = describe_ports(self.settings)
                .into_iter()
                .map(|(name, about)| ("port".into(), format!("{name} ({about})")));
            let rows = versions.into_iter().chain(folders()).chain(components).chain(ports);
            let rows = rows.chain([("GPU memory".into(), device::describe(self.settings))]);
            sections.push(rows.map(|(label, text)| format!("{label:>12}: {text}\n")).collect());
        }
        if self.overview && self.answer.params.is_empty() {
            sections.push(
                "Use --all to see every parameter, or give a word to search for.\n".to_owned(),
            );
        }
        sections.extend(self.answer.notes.iter().map(|note| format!("{note}\n")));
        sections.extend(self.answer.params.iter().map(|spec| {
            let facts = self.facts(spec).into_iter().filter(|(_, text)| !text.is_empty());
            let lines: String =
                facts.map(|(label, text)| format!("{label:>12}: {text}\n")).collect();
            format!("{}\n{lines}", spec.name)
        }));
        sections.join("\n")
    }

    /// Parameter lines have `ompi_info`'s fields: `mca:FRAMEWORK:COMPONENT:param:NAME:FACT:TEXT`.
    pub fn parsable(&self) -> String {
        let mut lines = Vec::new();
        if self.overview {
            lines.extend([
                format!("ferry:version:full:{VERSION}"),
                format!("mpi-api:version:full:{MPI_VERSION}"),
            ]);
            lines.extend(folders().map(|(name, path)| format!("path:{name}:{path}")));
            lines.extend(components().map(|(framework, one)| {
                format!("mca:{framework}:{}:version:component:{VERSION}", one.name)
            }));
            let ports = describe_ports(self.settings).into_iter();
            lines.extend(ports.map(|(name, about)| format!("port:{name}:{about}")));
            lines.push(format!("gpu-memory:{}", device::describe(self.settings)));
        }
        lines.extend(self.answer.notes.iter().map(|note| format!("note:{note}")));
        for spec in &self.answer.params {
            let (framework, component) = owner(spec);
            let line = |(fact, text)| {
                format!("mca:{framework}:{component}:param:{}:{fact}:{text}", spec.name)
            };
            lines.extend(self.facts(spec).map(line));
        }
        lines.join("\n") + "\n"
    }

    pub fn json(&self) -> String {
        let parameters = self.answer.params.iter().map(|spec| {
            let mut facts: Value = self.facts(spec).into_iter().collect();
            facts["aliases"] = json!([spec.aliases, spec.variables].concat());
            (spec.name.to_owned(), facts)
        });
        let components = components().map(|(framework, component)| {
            json!({"framework": framework, "name": component.name, "aliases": component.aliases, "about": component.about})
        });
        let report = json!({
            "version": VERSION,
            "mpi_version": MPI_VERSION,
            "paths": folders().collect::<Value>(),
            "components": components.collect::<Value>(),
            "ports": describe_ports(self.settings).into_iter().collect::<Value>(),
            "gpu_memory": device::describe(self.settings),
            "notes": self.answer.notes,
            "parameters": parameters.collect::<Map<_, _>>(),
        });
        format!("{report:#}\n")
    }

    fn facts(&self, spec: &Spec) -> [(&'static str, String); 8] {
        [
            ("value", self.settings.text(spec).to_owned()),
            ("source", self.settings.origin(spec).to_string()),
            ("default", spec.default.to_owned()),
            ("type", spec.kind.name().to_owned()),
            ("range", spec.kind.to_string()),
            ("aliases", [spec.aliases, spec.variables].concat().join(", ")),
            ("help", spec.help()),
            ("advice", spec.advice()),
        ]
    }
}

fn folders() -> impl Iterator<Item = (String, String)> {
    let under = |prefix: std::path::PathBuf| {
        FOLDERS.map(|(name, tail)| (name.into(), format!("{}{tail}", prefix.display())))
    };
    install_prefix().map(under).into_iter().flatten()
}

/// Each component in this build, with its framework.
fn components() -> impl Iterator<Item = (&'static str, &'static Component)> {
    all().flat_map(|spec| {
        let known = if let Kind::Components(known) = spec.kind { known } else { &[] };
        known
            .iter()
            .filter(|component| component.support == Support::Built)
            .map(|component| (spec.name, component))
    })
}

/// The framework and component that a parameter's name begins with.
fn owner(spec: &Spec) -> (&'static str, &'static str) {
    let mut words = spec.name.split('_');
    let (framework, second) = (words.next().unwrap_or_default(), words.next());
    let component =
        components().find(|(of, component)| *of == framework && Some(component.name) == second);
    (framework, component.map_or("base", |(_, component)| component.name))
}
