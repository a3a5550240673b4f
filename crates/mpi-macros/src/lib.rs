//! The macros of `ferry-mpi`, which documents and exports them.

#![forbid(unsafe_code)]

use proc_macro::{TokenStream, TokenTree};
use quote::quote;
use syn::{DeriveInput, parse_macro_input, parse_quote};

/// Makes a struct whose fields are all `Data` itself `Data`.
#[proc_macro_derive(Data)]
pub fn derive_data(input: TokenStream) -> TokenStream {
    let DeriveInput { ident, mut generics, data, .. } = parse_macro_input!(input);
    let syn::Data::Struct(syn::DataStruct { fields, .. }) = data else {
        let why =
            "only a struct can be `Data`: received bytes could be no valid value of this type";
        return syn::Error::new(ident.span(), why).to_compile_error().into();
    };
    let members: Vec<_> = fields.members().collect();
    let types: Vec<_> = fields.iter().map(|field| &field.ty).collect();
    let bounds =
        types.iter().map(|ty| -> syn::WherePredicate { parse_quote!(#ty: ::ferry_mpi::Data) });
    generics.make_where_clause().predicates.extend(bounds);
    let (parameters, arguments, bounds) = generics.split_for_impl();
    quote! {
        // SAFETY: the struct is its fields, and any bytes are a valid value of each.
        unsafe impl #parameters ::ferry_mpi::Data for #ident #arguments #bounds {
            type Element = Self;
            const LAYOUT: ::ferry_mpi::Layout = ::ferry_mpi::Layout::of_struct::<Self>(&[
                #((::core::mem::offset_of!(Self, #members), <#types as ::ferry_mpi::Data>::LAYOUT)),*
            ]);
        }
    }
    .into()
}

/// Runs a `cargo test` function on several ranks, with no launcher installed.
#[proc_macro_attribute]
pub fn test(options: TokenStream, item: TokenStream) -> TokenStream {
    let options = if options.is_empty() { quote!(ranks = 2).into() } else { options };
    let parts =
        [options, item].map(|part| proc_macro::Group::new(proc_macro::Delimiter::Brace, part));
    let arguments = parts.into_iter().map(TokenTree::from).collect();
    let mut call = TokenStream::from(quote!(::ferry_mpi::test_on_ranks!));
    call.extend([TokenTree::from(proc_macro::Group::new(proc_macro::Delimiter::Brace, arguments))]);
    call
}
