//! `#[derive(Wire)]`, for the records of `farm-model`.

use proc_macro::TokenStream;
use quote::quote;
use syn::{Attribute, Ident, ItemStruct, Meta, parse_macro_input};

/// Converts a struct field by field to the API message of the same name. Both are built whole, so
/// a field that only one of them has does not compile.
///
/// - `#[wire(name = other)]`: the API has another name for the struct or the field.
/// - `#[wire(sentence)]`: the API has this `Reason`'s sentence here, and its value in `reason`.
/// - `#[wire(outcome_of = trial)]`: the earlier field `trial` says what this `Outcome` means.
#[proc_macro_derive(Wire, attributes(wire))]
pub fn derive_wire(input: TokenStream) -> TokenStream {
    let ItemStruct { ident: record, attrs, fields, .. } = parse_macro_input!(input);
    let message = option(&attrs, "name").unwrap_or(record.clone());
    let message = quote!(farm_proto::v1::#message);
    let mut encoded = Vec::new();
    let mut decoded = Vec::new();
    for field in &fields {
        let own = field.ident.as_ref().expect("a record's fields have names");
        let api = option(&field.attrs, "name").unwrap_or(own.clone());
        if option(&field.attrs, "sentence").is_some() {
            encoded.push(quote!(#api: self.#own.to_string(), reason: self.#own.unless_empty()));
            decoded.push(quote!(crate::Reason::or_sentence(wire.reason, wire.#api)?));
        } else if let Some(trial) = option(&field.attrs, "outcome_of") {
            encoded.push(quote!(#api: crate::EncodedOutcome::from(self.#own).to_wire()));
            decoded
                .push(quote!(crate::EncodedOutcome::from_wire(wire.#api)?.decode(&#trial.kind)?));
        } else {
            encoded.push(quote!(#api: Wire::to_wire(self.#own)));
            decoded.push(quote!(Wire::from_wire(wire.#api)?));
        }
    }
    let names = Vec::from_iter(fields.members());
    let types = fields.iter().map(|field| &field.ty);
    TokenStream::from(quote! {
        impl Wire<#message> for #record {
            fn to_wire(self) -> #message {
                #message { #(#encoded),* }
            }
            fn from_wire(wire: #message) -> Result<Self, crate::wire::WireError> {
                #(let #names: #types = #decoded;)*
                Ok(Self { #(#names),* })
            }
        }
        crate::wire::wire_required!(#record, #message);
    })
}

/// The value in `#[wire(key = value)]`, or the key itself in `#[wire(key)]`.
fn option(attributes: &[Attribute], key: &str) -> Option<Ident> {
    let own = attributes.iter().find(|attribute| attribute.path().is_ident("wire"))?;
    match own.parse_args().ok().filter(|meta: &Meta| meta.path().is_ident(key))? {
        Meta::NameValue(syn::MetaNameValue { value, .. }) => Some(syn::parse_quote!(#value)),
        other => other.path().get_ident().cloned(),
    }
}
