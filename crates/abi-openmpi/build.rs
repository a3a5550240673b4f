fn main() {
    println!(
        "cargo::rustc-link-arg-cdylib=-Wl,-soname,libmpi.so.40,-Bsymbolic-functions,-z,nodelete"
    );
}
