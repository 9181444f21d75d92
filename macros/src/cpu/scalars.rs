//! The runtime's `Scalars` for a record: to and from the words of a launch's arguments, in the order
//! of `host::spread`.

use std::rc::Rc;

use proc_macro2::{Span, TokenStream};
use quote::quote;

use super::temporary;
use super::tile_type::{case, opened};
use crate::limits::ARGUMENTS;
use crate::tree::*;

/// The trait's functions, if the record can be an argument.
pub(super) fn scalars(record: &Rc<Record>) -> Option<TokenStream> {
    Ty::Record(record.clone()).width().filter(|&width| width <= ARGUMENTS)?;
    let (words, is_enum) = (words(), record.definition.is_enum);
    let (mut arms, mut gathered, mut at) = (Vec::new(), Vec::new(), 0);
    for position in 0..record.definition.cases.len() {
        let (types, flag) = (record.fields_of(position), Vec::from_iter(is_enum.then_some(at)));
        let fields = placed(types, at + flag.len());
        at += flag.len() + types.iter().filter_map(Ty::width).sum::<usize>();

        let (pattern, names) = opened(record, position);
        let writes = fields.clone().zip(names).map(|((ty, at), name)| spread(ty, at, name));
        arms.push(quote!(#pattern => { #(#words[#flag] = 1;)* #(#writes)* }));
        let value = case(record, position, fields.map(|(ty, at)| gather(ty, at)));
        let is_last = position + 1 == record.definition.cases.len();
        gathered.push(if is_last {
            value
        } else {
            quote!(#(if #words[#flag] != 0)* { return #value; })
        });
    }
    let word = quote!(::core::primitive::u64);
    Some(quote! {
        #[inline]
        fn spread(&self, #words: &mut [#word]) { match self { #(#arms)* } }
        fn gather(#words: &[#word]) -> Self { #(#gathered)* }
    })
}

fn words() -> syn::Ident {
    temporary("words", Span::call_site())
}

/// Each type with the position of its first word.
fn placed(types: &[Ty], first: usize) -> impl Iterator<Item = (&Ty, usize)> + Clone {
    types.iter().scan(first, |next, ty| {
        Some((ty, std::mem::replace(next, *next + ty.width().unwrap_or(0))))
    })
}

/// The items of a tuple or an array.
fn items(ty: &Ty) -> Vec<Ty> {
    match ty {
        Ty::Array(item, Count::Known(len)) => vec![Ty::clone(item); *len],
        _ => ty.parts().to_vec(),
    }
}

/// Writes the value at `place`.
fn spread(ty: &Ty, at: usize, place: TokenStream) -> TokenStream {
    let (words, part) = (words(), temporary("part", Span::call_site()));
    match ty {
        Ty::Tuple(_) | Ty::Array(..) => {
            let item = |index: usize| match (ty, syn::Index::from(index)) {
                (Ty::Tuple(_), field) => quote!(#place.#field),
                _ => quote!(#place[#index]),
            };
            placed(&items(ty), at)
                .enumerate()
                .map(|(index, (ty, at))| spread(ty, at, item(index)))
                .collect()
        }
        Ty::Option(payload) => {
            let payload = spread(payload, at + 1, quote!((*#part)));
            quote!(if let ::core::option::Option::Some(#part) = &#place { #words[#at] = 1; #payload })
        }
        _ => quote!(::tile_kernel::__private::Scalars::spread(&#place, &mut #words[#at..]);),
    }
}

fn gather(ty: &Ty, at: usize) -> TokenStream {
    let words = words();
    match ty {
        Ty::Tuple(_) | Ty::Array(..) => {
            let items: Vec<_> = placed(&items(ty), at).map(|(ty, at)| gather(ty, at)).collect();
            if matches!(ty, Ty::Tuple(_)) { quote!((#(#items,)*)) } else { quote!([#(#items),*]) }
        }
        Ty::Option(payload) => {
            let payload = gather(payload, at + 1);
            quote!((#words[#at] != 0).then(|| #payload))
        }
        _ => quote!(::tile_kernel::__private::Scalars::gather(&#words[#at..])),
    }
}
