//! Shortens the names of C++ and Rust functions, which can fill a screen.

/// A name up to this length is left as it is.
const SHORT: usize = 48;
/// What is still longer than this loses its outer namespaces.
const LONGEST: usize = 80;
const ANONYMOUS: &str = "(anonymous namespace)";

/// Leaves out the return type, and what stands in the brackets of templates and parameters.
pub(crate) fn shorten(name: &str) -> String {
    if name.len() <= SHORT {
        return name.into();
    }
    let (mut short, mut depth, mut rest) = (String::new(), 0usize, name);
    while let Some(next) = rest.chars().next() {
        let word = whole_word(rest, short.is_empty());
        let (taken, after) = rest.split_at(word.unwrap_or(next.len_utf8()));
        rest = after;
        match taken {
            "<" | "(" if depth == 0 => {
                short += if rest.starts_with(['>', ')']) { taken } else { ellipsis(next) };
                depth = 1;
            }
            "<" | "(" => depth += 1,
            ">" | ")" if depth > 0 => {
                depth -= 1;
                short += if depth == 0 { taken } else { "" };
            }
            _ if depth > 0 => {}
            " " if !rest.starts_with("const") && !rest.starts_with(['[', '&']) => short.clear(),
            _ => short += taken,
        }
    }
    while let Some((_, inner)) = short.split_once("::").filter(|_| short.len() > LONGEST) {
        short = inner.into();
    }
    short
}

fn ellipsis(bracket: char) -> &'static str {
    if bracket == '<' { "<..." } else { "(..." }
}

/// The length of what begins `text` and holds brackets or blanks that mean nothing here.
fn whole_word(text: &str, is_first: bool) -> Option<usize> {
    if let Some(sign) = text.strip_prefix("operator") {
        let length = match sign.starts_with("()") {
            true => 2,
            false => sign.find(|it| !"<>=- ".contains(it)).unwrap_or(sign.len()),
        };
        return Some("operator".len() + length);
    }
    // Rust's `<Type as Trait>::method` keeps its type.
    let qualified = (is_first && text.starts_with('<')).then(|| text.rfind(">::")).flatten();
    let fixed = [ANONYMOUS, "->"].into_iter().find(|word| text.starts_with(word));
    qualified.map(|end| end + 1).or(fixed.map(str::len))
}

#[test]
fn long_names_keep_what_tells_them_apart() {
    let vector = "std::vector<double, std::allocator<double> >";
    for (long, short) in [
        ("solve(int, double*)".into(), "solve(int, double*)"),
        (
            format!("void la::Vector<double, {vector} >::scatter<int>({vector}&) const"),
            "la::Vector<...>::scatter<...>(...) const",
        ),
        (
            format!("(anonymous namespace)::Grid<{vector} >::operator()()"),
            "(anonymous namespace)::Grid<...>::operator()()",
        ),
        (format!("operator<<(std::ostream&, {vector} const&)"), "operator<<(...)"),
        (
            format!("run({vector})::{{lambda(int)#1}}::operator()(int) const"),
            "run(...)::{lambda(...)#1}::operator()(...) const",
        ),
        (
            format!("{}leaf()", "namespace::".repeat(12)),
            &format!("{}leaf()", "namespace::".repeat(6)),
        ),
    ] {
        assert_eq!(shorten(&long), short);
    }
}
