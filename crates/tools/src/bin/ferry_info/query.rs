//! Finds the parameters that a question is about. No question is answered with nothing.

use ferry_params::{AREAS, Component, Kind, Origin, Settings, Spec, Support, all, find, nearest};

/// Open MPI's frameworks that do not exist here, their job, and the area whose parameters do it.
const COUNTERPARTS: [(&[&str], &str, &str); 3] = [
    (
        &["mpool", "shmem", "smsc", "rcache", "allocator", "sm", "vader"],
        "shared memory",
        "Shared memory",
    ),
    (
        &["orte", "prte", "plm", "ras", "rmaps", "odls", "ess", "routed", "hwloc"],
        "starting and placing ranks",
        "Launch",
    ),
    (&["oob", "if", "reachable"], "network addresses and ports", "TCP"),
];

#[derive(Debug, PartialEq)]
pub enum Query {
    All,
    Changed,
    Component { framework: String, component: String },
    Keyword(String),
}

#[derive(Default)]
pub struct Answer {
    /// Says why the parameters shown are not quite the ones asked for.
    pub notes: Vec<String>,
    pub params: Vec<&'static Spec>,
}

pub fn answer(queries: &[Query], settings: &Settings) -> Answer {
    let mut answer = Answer::default();
    for query in queries {
        let found = match query {
            Query::All => all().collect(),
            Query::Changed => answer.changed(settings),
            Query::Component { framework, component } => answer.component(framework, component),
            Query::Keyword(word) => answer.keyword(word),
        };
        let new: Vec<_> = found
            .into_iter()
            .filter(|spec| answer.params.iter().all(|old| old.name != spec.name))
            .collect();
        answer.params.extend(new);
    }
    answer
}

impl Answer {
    fn changed(&mut self, settings: &Settings) -> Vec<&'static Spec> {
        let changed: Vec<_> =
            all().filter(|spec| *settings.origin(spec) != Origin::Default).collect();
        if changed.is_empty() {
            self.notes.push("Every parameter has its default value.".to_owned());
        }
        changed
    }

    fn component(&mut self, framework: &str, component: &str) -> Vec<&'static Spec> {
        if framework == "all" {
            return if component == "all" { all().collect() } else { self.keyword(component) };
        }
        let family = beginning_with(framework);
        if family.is_empty() || (component != "all" && counterpart(framework).is_some()) {
            return self.foreign_framework(framework);
        }
        if component == "all" {
            return family;
        }
        let known = known_component(framework, component);
        let own =
            beginning_with(&format!("{framework}_{}", known.map_or(component, |known| known.name)));
        if !own.is_empty() {
            return own;
        }
        let why = match known.map(|known| (known.support, known.about)) {
            Some((Support::Foreign(instead), about)) => {
                format!("is {about}, which Ferry MPI does not have; {instead}")
            }
            _ => "has no parameters of its own".to_owned(),
        };
        self.notes.push(format!(
            "{framework} {component} {why}. These are all the parameters of {framework}."
        ));
        family
    }

    fn foreign_framework(&mut self, framework: &str) -> Vec<&'static Spec> {
        let Some((job, params)) = counterpart(framework) else { return self.keyword(framework) };
        self.notes.push(format!(
            "Ferry MPI has no {framework} framework. These parameters govern {job}."
        ));
        params.to_vec()
    }

    fn keyword(&mut self, word: &str) -> Vec<&'static Spec> {
        let needle = word.to_lowercase();
        let mentions = |spec: &&Spec| {
            let texts = spec.names().chain(spec.variables.iter().copied()).map(str::to_owned);
            texts
                .chain([spec.help(), spec.advice()])
                .any(|text| text.to_lowercase().contains(&needle))
        };
        let found: Vec<_> = all().filter(mentions).collect();
        if !found.is_empty() {
            return found;
        }
        self.notes.push(format!(
            "No parameter mentions {word:?}. This has the nearest name; --all lists every one."
        ));
        nearest(word).and_then(find).into_iter().collect()
    }
}

fn beginning_with(stem: &str) -> Vec<&'static Spec> {
    let begins = |name: &str| {
        name.strip_prefix(stem).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
    };
    all().filter(|spec| spec.names().any(begins)).collect()
}

fn known_component(framework: &str, name: &str) -> Option<&'static Component> {
    let Kind::Components(known) = find(framework)?.kind else { return None };
    known.iter().find(|component| component.is_called(name))
}

fn counterpart(framework: &str) -> Option<(&'static str, &'static [&'static Spec])> {
    let (_, job, title) =
        COUNTERPARTS.iter().find(|(frameworks, ..)| frameworks.contains(&framework))?;
    AREAS.iter().find(|area| area.title.starts_with(title)).map(|area| (*job, area.params))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(query: Query) -> (String, Vec<&'static str>) {
        let answer = answer(&[query], &Settings::defaults());
        (answer.notes.concat(), answer.params.iter().map(|spec| spec.name).collect())
    }

    fn param(framework: &str, component: &str) -> (String, Vec<&'static str>) {
        ask(Query::Component { framework: framework.into(), component: component.into() })
    }

    #[test]
    fn a_component_is_found_under_either_name() {
        let (note, names) = param("btl", "vader");
        assert_eq!(note, "");
        assert!(
            names.contains(&"btl_sm_eager_limit")
                && names.iter().all(|name| name.starts_with("btl_sm_"))
        );
        assert_eq!(param("btl", "sm").1, names);
    }

    #[test]
    fn no_query_is_answered_with_nothing() {
        let (note, names) = param("mpool", "sm");
        assert!(note.contains("no mpool framework") && names.contains(&"btl_sm_pool_size"));
        assert!(param("pml", "ob1").1.contains(&"pml_unmatched_budget"));
        assert!(param("btl", "scif").0.contains("Xeon Phi"));
        assert_eq!(ask(Query::Keyword("btl_sm_eagre_limit".into())).1, ["btl_sm_eager_limit"]);
        assert!(ask(Query::Keyword("SANDBOX".into())).1.contains(&"btl_sm_single_copy_mechanism"));
        for (frameworks, ..) in COUNTERPARTS {
            assert!(counterpart(frameworks[0]).is_some(), "{frameworks:?} point to no area");
        }
    }
}
