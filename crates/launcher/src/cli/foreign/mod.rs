//! Other libraries' parameters and variables that bear on the launch. Each becomes options or a warning.

mod pinning;
mod table;

use std::env;

use ferry_params::{Assignment, Origin, Settings, Spec, launch, tcp};

pub use self::table::{Effect, SETTINGS};
use super::Options;

/// How the variables of MPICH and its kin begin.
const VENDORS: [&str; 6] = ["I_MPI_", "MV2_", "MVP_", "HYDRA_", "MPIR_CVAR_", "MPIEXEC_"];

/// The settings that were made, weakest first.
pub struct Given(Vec<Assignment>);

/// Options that stand for a setting, and the words for that setting.
pub struct Implied {
    pub source: String,
    pub words: Vec<String>,
}

impl Implied {
    /// Whether the user has said otherwise in another way than by the same option, which simply comes later.
    pub fn is_overruled(&self, options: &Options, settings: &Settings) -> bool {
        // A file holds defaults, which a job's own variables override.
        let is_set =
            |spec: &Spec| !matches!(settings.origin(spec), Origin::Default | Origin::File { .. });
        let placement = &options.placement;
        let has_cores = placement.cores_per_rank.is_some()
            || placement.map_by.as_ref().is_some_and(|it| it.to_ascii_lowercase().contains("pe="));
        match &self.words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["--bind-to", what] => is_set(&launch::BIND_TO.spec) || (has_cores && *what != "none"),
            ["--map-by", ..] => is_set(&launch::MAP_BY.spec),
            ["--launcher", _] => settings.is_set(&launch::AGENT),
            ["--iface", _] => is_set(&tcp::IF_INCLUDE.spec),
            _ => false,
        }
    }
}

impl Given {
    pub fn gather(options: &Options, settings: &Settings) -> Self {
        let variables =
            env::vars_os().chain(options.common_variables().cloned()).filter_map(|(name, text)| {
                let name = name.into_string().ok().filter(|name| is_wanted(name))?;
                let (text, origin) =
                    (text.display().to_string(), Origin::Environment(name.clone()));
                Some(Assignment { name, text, origin })
            });
        Self(variables.chain(settings.passed_over().iter().cloned()).collect())
    }

    /// The options, weakest first, and a warning for each setting that is neither honoured nor needless.
    pub fn translate(&self, options: &Options) -> (Vec<Implied>, Vec<String>) {
        let (mut implied, mut warnings) = (Vec::new(), Vec::new());
        for (index, given) in self.0.iter().enumerate() {
            let is_overridden = given.name != ferry_params::EXPORT
                && self.0[index + 1..].iter().any(|it| it.name.eq_ignore_ascii_case(&given.name));
            let Some((row, effect)) = table::find(&given.name).filter(|_| !is_overridden) else {
                continue;
            };
            let source = match &given.origin {
                Origin::Environment(_) => given.origin.to_string(),
                origin => format!("{origin}: {}", given.name),
            };
            match self.words_for(effect, given.text.trim()) {
                Some(words) => implied.push((row, Implied { source, words })),
                None => {
                    warnings.push(format!("{source}: {:?} has no effect in Ferry MPI", given.text))
                }
            }
        }
        let own = options.sections.iter().filter(|_| options.sections.len() > 1);
        let domain = self.text_of("I_MPI_PIN_DOMAIN").unwrap_or_default().to_ascii_lowercase();
        for (name, text) in own.flat_map(|section| &section.program.variables) {
            let (name, text) = (name.to_string_lossy(), text.to_string_lossy());
            if name == "OMP_NUM_THREADS" && domain.starts_with("omp") {
                warnings.push(
                    "I_MPI_PIN_DOMAIN=omp does not follow one program's OMP_NUM_THREADS".into(),
                );
            }
            let effect = table::find(&name).filter(|_| is_wanted(&name));
            if effect.is_some_and(|(_, it)| self.words_for(it, &text) != Some(Vec::new())) {
                warnings
                    .push(format!("{name} has no effect on a single program; set it with -genv"));
            }
        }
        warnings.dedup();
        implied.sort_by_key(|&(row, _)| row);
        (implied.into_iter().map(|(_, it)| it).collect(), warnings)
    }

    fn text_of(&self, name: &str) -> Option<&str> {
        self.0.iter().rfind(|it| it.name.eq_ignore_ascii_case(name)).map(|it| it.text.trim())
    }

    /// `None` if the value asks for something that Ferry lacks.
    fn words_for(&self, effect: &Effect, text: &str) -> Option<Vec<String>> {
        let split = |options: &str| options.split_whitespace().map(String::from).collect();
        match (effect, as_switch(text)) {
            _ if text.is_empty() => Some(Vec::new()),
            (Effect::Value(option), _) => Some(vec![(*option).into(), text.into()]),
            (Effect::IfOn(options), Some(true)) | (Effect::IfOff(options), Some(false)) => {
                Some(split(options))
            }
            (Effect::Converted(_, convert), _) => convert(text, self),
            (Effect::Needless, _)
            | (Effect::IfOn(_) | Effect::Warned, Some(false))
            | (Effect::IfOff(_) | Effect::WarnedIfOff, Some(true)) => Some(Vec::new()),
            _ => None,
        }
    }
}

/// A variable that sets one of Ferry's parameters has been seen to.
fn is_wanted(variable: &str) -> bool {
    (variable == "OMP_NUM_THREADS" || VENDORS.iter().any(|vendor| variable.starts_with(vendor)))
        && !ferry_params::all().any(|spec| spec.variables.contains(&variable))
}

fn as_switch(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "1" | "on" | "yes" | "true" | "enable" | "enabled" => Some(true),
        "0" | "off" | "no" | "false" | "disable" | "disabled" => Some(false),
        _ => None,
    }
}

/// The words of a conversion's result.
fn words(options: &str) -> Option<Vec<String>> {
    Some(options.split_whitespace().map(String::from).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translate(assignments: &str) -> (String, Vec<String>) {
        let assignment = |(name, text): (&str, &str)| Assignment {
            name: name.into(),
            text: text.into(),
            origin: Origin::Environment(name.into()),
        };
        let given = assignments.split(' ').filter_map(|it| it.split_once('=')).map(assignment);
        let (implied, warnings) = Given(given.collect()).translate(&Options::default());
        (implied.into_iter().flat_map(|it| it.words).collect::<Vec<_>>().join(" "), warnings)
    }

    #[test]
    fn settings_become_options() {
        for (assignments, options) in [
            ("I_MPI_PIN=Off I_MPI_PIN_DOMAIN=numa", "--bind-to numa --bind-to none"),
            (
                "I_MPI_PIN_DOMAIN=omp:compact OMP_NUM_THREADS=4,1",
                "--bind-to hwthread:pe=4:overload-allowed",
            ),
            ("I_MPI_PIN_DOMAIN=[3,0x1c0000000000000000]", "--bind-to user:0+1,66+67+68"),
            ("I_MPI_PIN_PROCESSOR_LIST=4,0-1", "--bind-to user:4,0,1"),
            ("MV2_CPU_MAPPING=0:1,3:4-5", "--bind-to user:0,1+3,4-5"),
            ("I_MPI_PERHOST=2 I_MPI_PERHOST=3", "--ppn 3"),
            ("mca_base_env_list=A=1;2+B mca_base_env_list_delimiter=+", "-x A=1;2 -x B"),
            ("orte_tag_output=1 orte_timestamp_output=0", "--tag-output"),
            (
                "I_MPI_ADJUST_BCAST=3 I_MPI_OFFLOAD=0 rmaps_base_oversubscribe=1 plm_base_verbose=5",
                "",
            ),
            ("plm=^slurm rmaps=seq", "--launcher ssh --map-by seq"),
            ("I_MPI_JOB_RESPECT_PROCESS_PLACEMENT=0 plm=isolated", ""),
            ("HYDRA_BOOTSTRAP=slurm plm_slurm_args=--external-launcher", ""),
            ("MV2_USE_CUDA=1 MPIR_CVAR_ENABLE_GPU=1", ""),
        ] {
            assert_eq!(translate(assignments), (options.into(), Vec::new()), "{assignments}");
        }
    }

    #[test]
    fn what_is_not_honoured_is_named() {
        for assignment in [
            "I_MPI_PIN=sometimes",
            "I_MPI_PIN_DOMAIN=4:scatter",
            "I_MPI_PIN_PROCESSOR_EXCLUDE_LIST=0",
            "I_MPI_JOB_TIMEOUT_SIGNAL=9",
            "MV2_USE_ROCM=1",
            "HYDRA_MEMBIND=interleave",
            "MPIR_CVAR_NUM_CLIQUES=2",
            "orte_abort_on_non_zero_status=1",
            "rmaps_rank_file_physical=1",
            "odls_something_new=7",
        ] {
            let ((options, warnings), (name, _)) =
                (translate(assignment), assignment.split_once('=').unwrap());
            assert!(options.is_empty() && warnings.concat().contains(name), "{assignment}");
        }
    }
}
