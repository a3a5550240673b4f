//! Intel MPI's and MVAPICH's ways to say where ranks are bound. `None` is for what Ferry cannot do.

use ferry_hardware::parse_list;

use super::{Given, words};

type Options = Option<Vec<String>>;

pub fn intel_domain(text: &str, given: &Given) -> Options {
    let text = text.to_ascii_lowercase();
    if let Some(masks) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        return listed(masks.split(',').map(processors_of_mask).collect::<Option<_>>()?);
    }
    let (size, layout) = text.split_once(':').unwrap_or((&text, "compact"));
    ["compact", "platform"].contains(&layout).then_some(())?;
    match size {
        "auto" => words(""),
        // Only the outermost level of a list such as `4,2` counts.
        "omp" => match given.text_of("OMP_NUM_THREADS").and_then(|it| it.split(',').next()) {
            Some(threads) => threads_for_each(threads, given),
            None => words("--bind-to none"),
        },
        // Without `pe`, a rank would get only one of its core's hardware threads.
        "core" | "cache1" => words("--bind-to core:pe=1:overload-allowed"),
        "cache2" => words("--bind-to l2cache"),
        "cache3" | "cache" => words("--bind-to l3cache"),
        "socket" | "sock" => words("--bind-to socket"),
        "numa" => words("--bind-to numa"),
        "node" => words("--bind-to none"),
        count => threads_for_each(count, given),
    }
}

pub fn intel_processors(text: &str, _: &Given) -> Options {
    match &*text.to_ascii_lowercase() {
        "all" => words("--bind-to hwthread"),
        "allcores" => words("--bind-to core"),
        "allsocks" => words("--map-by socket --bind-to core"),
        list => {
            let in_order = list.split(',').map(parse_list).collect::<Option<Vec<_>>>()?;
            listed(in_order.concat().iter().map(usize::to_string).collect())
        }
    }
}

pub fn order(text: &str, _: &Given) -> Options {
    match &*text.to_ascii_lowercase() {
        "bunch" | "compact" | "range" | "spread" | "hybrid" | "linear" => words(""),
        "scatter" => words("--map-by socket"),
        _ => None,
    }
}

pub fn level(text: &str, _: &Given) -> Options {
    match &*text.to_ascii_lowercase() {
        "core" => words("--bind-to core"),
        "socket" => words("--bind-to socket"),
        "numanode" => words("--bind-to numa"),
        _ => None,
    }
}

pub fn mvapich_mapping(text: &str, _: &Given) -> Options {
    let set = |set: &str| parse_list(set).map(|_| set.replace(',', "+"));
    listed(text.split(':').map(set).collect::<Option<_>>()?)
}

pub fn threads_for_each(count: &str, _: &Given) -> Options {
    let count = count.trim().parse::<u32>().ok().filter(|&count| count > 0)?;
    words(&format!("--bind-to hwthread:pe={count}:overload-allowed"))
}

fn listed(sets: Vec<String>) -> Options {
    Some(vec!["--bind-to".into(), format!("user:{}", sets.join(","))])
}

/// A mask in hexadecimal, of any length.
fn processors_of_mask(mask: &str) -> Option<String> {
    let digits = mask.trim().trim_start_matches("0x").chars().rev().map(|digit| digit.to_digit(16));
    let digits = digits.collect::<Option<Vec<_>>>()?;
    let set = (0..4 * digits.len()).filter(|bit| digits[bit / 4] >> (bit % 4) & 1 == 1);
    Some(set.map(|bit| bit.to_string()).collect::<Vec<_>>().join("+")).filter(|it| !it.is_empty())
}
