//! The peers' options that have no effect here. None changes what runs, where, or what it computes.

/// They ask for what Ferry does anyway, or steer a part of the other launcher that Ferry has no need of.
const NEEDLESS: [(&str, usize); 22] = [
    ("allow-run-as-root", 0),
    ("demux", 1),
    ("disable-hostname-propagation", 0),
    ("disable-recovery", 0),
    ("disable-x", 0),
    ("do-not-resolve", 0),
    ("enable-hostname-propagation", 0),
    ("leave-session-attached", 0),
    ("localhost", 1),
    ("noprefix", 0),
    ("novm", 0),
    ("oversubscribe", 0),
    ("pmi-port", 0),
    ("pmixmca", 2),
    ("q", 0),
    ("quiet", 0),
    ("report-state-on-timeout", 0),
    ("rmk", 1),
    ("topolib", 1),
    ("use-regexp", 0),
    ("v", 0),
    ("verbose", 0),
];

/// They ask for a report or a tuning that Ferry lacks, so the user is told.
const UNHEEDED: [(&str, usize); 10] = [
    ("debug-daemons", 0),
    ("display-allocation", 0),
    ("display-devel-allocation", 0),
    ("display-devel-map", 0),
    ("display-topo", 0),
    ("enable-x", 0),
    ("get-stack-traces", 0),
    ("membind", 1),
    ("print-all-exitcodes", 0),
    ("show-progress", 0),
];

pub struct Idle {
    /// How many words follow the option.
    pub values: usize,
    pub warns: bool,
}

pub fn find(name: &str) -> Option<Idle> {
    let look = |list: &[(&str, usize)], warns| {
        list.iter().find(|&&(known, _)| known == name).map(|&(_, values)| Idle { values, warns })
    };
    look(&NEEDLESS, false).or_else(|| look(&UNHEEDED, true))
}
