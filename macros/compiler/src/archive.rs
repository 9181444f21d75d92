//! The compiler's output as bytes, for users' binaries and for caches.
//!
//! An archive is a list of records that share a table of lines of text. A kernel's variants and
//! lowerings have most of their lines in common, so each is stored once. Only the compiler that has
//! the same [`IDENTITY`](crate::IDENTITY) reads what one wrote.

use std::collections::HashMap;

use crate::ir::{Element, Fault, Location, Purpose};
use crate::output::{Compiled, Error, Lowering, Need, TensorMap, Tier};

/// Builds an archive.
#[derive(Default)]
pub struct Writer<'a> {
    positions: HashMap<&'a str, usize>,
    lines: Vec<&'a str>,
    /// For each line, the position of the one that last came after it, or 0.
    followers: Vec<usize>,
    record_lengths: Vec<usize>,
    bytes: Vec<u8>,
}

impl<'a> Writer<'a> {
    /// Adds the next record.
    pub fn push(&mut self, record: &'a impl Record) {
        let start = self.bytes.len();
        record.write(self);
        self.record_lengths.push(self.bytes.len() - start);
    }

    /// The lengths of the lines and of the records, then the lines, then the records.
    pub fn finish(self) -> Vec<u8> {
        let line_lengths: Vec<usize> = self.lines.iter().map(|line| line.len()).collect();
        let mut head = Writer::default();
        line_lengths.write(&mut head);
        self.record_lengths.write(&mut head);
        [&head.bytes, self.lines.concat().as_bytes(), &self.bytes].concat()
    }

    /// The position, from 1, of the line that starts `text`. Most lines come after the same one as
    /// they did last time, and comparing that takes far less than finding the line and hashing it.
    fn first_line(&mut self, text: &'a str, previous: usize) -> usize {
        if previous > 0
            && let likely @ 1.. = self.followers[previous - 1]
            && let line @ [.., b'\n'] = self.lines[likely - 1].as_bytes()
            && text.as_bytes().starts_with(line)
        {
            return likely;
        }
        let line = text.split_inclusive('\n').next().unwrap_or(text);
        let position = *self.positions.entry(line).or_insert_with(|| {
            self.lines.push(line);
            self.followers.push(0);
            self.lines.len()
        });
        if previous > 0 {
            self.followers[previous - 1] = position;
        }
        position
    }

    fn number(&mut self, mut number: usize) {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }
}

/// An archive that is open for reading.
pub struct Archive<'a> {
    lines: Vec<&'a str>,
    records: Vec<&'a [u8]>,
}

impl<'a> Archive<'a> {
    /// `None` if the bytes are no archive.
    pub fn open(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader { lines: &[], bytes };
        let (line_lengths, record_lengths) = <(Vec<usize>, Vec<usize>)>::read(&mut reader)?;
        let text_bytes =
            line_lengths.iter().try_fold(0, |sum: usize, &len| sum.checked_add(len))?;
        let mut text = str::from_utf8(reader.bytes.split_off(..text_bytes)?).ok()?;
        let mut lines = Vec::with_capacity(line_lengths.len());
        for len in line_lengths {
            let line;
            (line, text) = text.split_at_checked(len)?;
            lines.push(line);
        }
        let records = record_lengths.into_iter().map(|len| reader.bytes.split_off(..len));
        Some(Self { lines, records: records.collect::<Option<_>>()? })
    }

    /// `None` if there is no such record, or it is not a `T`.
    pub fn get<T: Record>(&self, position: usize) -> Option<T> {
        let mut reader = Reader { lines: &self.lines, bytes: self.records.get(position)? };
        T::read(&mut reader).filter(|_| reader.bytes.is_empty())
    }
}

/// What is left of one record.
pub struct Reader<'l, 'a> {
    lines: &'l [&'a str],
    bytes: &'a [u8],
}

impl Reader<'_, '_> {
    fn number(&mut self) -> Option<usize> {
        let mut number = 0;
        for shift in (0..usize::BITS).step_by(7) {
            let &byte = self.bytes.split_off_first()?;
            number |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }
}

/// What an archive can hold.
#[allow(missing_docs)]
pub trait Record: Sized {
    fn write<'a>(&'a self, writer: &mut Writer<'a>);
    fn read(reader: &mut Reader<'_, '_>) -> Option<Self>;
}

macro_rules! numbers {
    ($($type:ty: $from_number:expr),+ $(,)?) => {$(
        impl Record for $type {
            fn write(&self, writer: &mut Writer<'_>) {
                writer.number(*self as usize);
            }
            fn read(reader: &mut Reader<'_, '_>) -> Option<Self> {
                reader.number().and_then($from_number)
            }
        }
    )+};
}

numbers! {
    usize: Some,
    u32: |number| number.try_into().ok(),
    bool: |number| Some(number != 0),
    Tier: |number| Tier::ALL.get(number).copied(),
}

impl Record for String {
    fn write<'a>(&'a self, writer: &mut Writer<'a>) {
        let (mut rest, mut position) = (self.as_str(), 0);
        while !rest.is_empty() {
            position = writer.first_line(rest, position);
            writer.number(position);
            rest = &rest[writer.lines[position - 1].len()..];
        }
        writer.number(0);
    }

    fn read(reader: &mut Reader<'_, '_>) -> Option<Self> {
        let mut text = Self::new();
        while let Some(position) = reader.number()?.checked_sub(1) {
            text += reader.lines.get(position)?;
        }
        Some(text)
    }
}

impl<T: Record> Record for Vec<T> {
    fn write<'a>(&'a self, writer: &mut Writer<'a>) {
        writer.number(self.len());
        self.iter().for_each(|item| item.write(writer));
    }

    fn read(reader: &mut Reader<'_, '_>) -> Option<Self> {
        (0..reader.number()?).map(|_| T::read(reader)).collect()
    }
}

impl<A: Record, B: Record> Record for (A, B) {
    fn write<'a>(&'a self, writer: &mut Writer<'a>) {
        self.0.write(writer);
        self.1.write(writer);
    }

    fn read(reader: &mut Reader<'_, '_>) -> Option<Self> {
        Some((A::read(reader)?, B::read(reader)?))
    }
}

impl<T: Record, E: Record> Record for Result<T, E> {
    fn write<'a>(&'a self, writer: &mut Writer<'a>) {
        writer.number(self.is_err().into());
        match self {
            Ok(value) => value.write(writer),
            Err(error) => error.write(writer),
        }
    }

    fn read(reader: &mut Reader<'_, '_>) -> Option<Self> {
        if bool::read(reader)? { E::read(reader).map(Err) } else { T::read(reader).map(Ok) }
    }
}

impl Record for Fault {
    fn write<'a>(&'a self, writer: &mut Writer<'a>) {
        match self {
            Self::GatherOutOfBounds => writer.number(0),
            Self::DivisionByZero => writer.number(1),
            Self::Assertion(text) => {
                writer.number(2);
                text.write(writer);
            }
            Self::OutOfBounds(argument) => writer.number(3 + argument),
        }
    }

    fn read(reader: &mut Reader<'_, '_>) -> Option<Self> {
        Some(match reader.number()? {
            0 => Self::GatherOutOfBounds,
            1 => Self::DivisionByZero,
            2 => Self::Assertion(String::read(reader)?),
            tag => Self::OutOfBounds(tag - 3),
        })
    }
}

impl Record for Purpose {
    fn write<'a>(&'a self, writer: &mut Writer<'a>) {
        writer.number(match *self {
            Self::Load => 0,
            Self::LoadAsTf32 => 1,
            Self::Prefetch => 2,
            Self::Store => 3,
            Self::Add(element) => 4 + element as usize,
        });
    }

    fn read(reader: &mut Reader<'_, '_>) -> Option<Self> {
        Some(match reader.number()? {
            0 => Self::Load,
            1 => Self::LoadAsTf32,
            2 => Self::Prefetch,
            3 => Self::Store,
            tag => Self::Add(*Element::ALL.get(tag - 4)?),
        })
    }
}

impl Record for Option<usize> {
    fn write<'a>(&'a self, writer: &mut Writer<'a>) {
        writer.number(self.map_or(0, |number| number + 1));
    }

    fn read(reader: &mut Reader<'_, '_>) -> Option<Self> {
        Some(reader.number()?.checked_sub(1))
    }
}

/// A field that is left out of a list here does not compile.
macro_rules! structs {
    ($($type:ident { $($field:tt),+ $(,)? })+) => {$(
        impl Record for $type {
            fn write<'a>(&'a self, writer: &mut Writer<'a>) {
                $(self.$field.write(writer);)+
            }
            fn read(reader: &mut Reader<'_, '_>) -> Option<Self> {
                Some(Self { $($field: Record::read(reader)?),+ })
            }
        }
    )+};
}

structs! {
    Location { 0 }
    Error { at, message, does_not_fit }
    Need { argument, unit_axis, aligned, multiple }
    TensorMap { argument, axes, sides, swizzle_bytes, clipped, purpose }
    Lowering {
        tier, entry, cuda, headers, needs, min_arch, arch_specific, tensor_maps, is_persistent,
        can_pair, can_ping_pong, can_prefetch, is_register_bound, can_stop, remarks,
        hopper_remarks, threads,
        shared_bytes, shared_users, faults,
    }
    Compiled { ranks, operands, lowerings }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Sample = Vec<(String, Result<usize, bool>)>;

    fn sample() -> Sample {
        let text = "a line that is long enough to count\n".repeat(50) + "\n\nné";
        vec![(text.clone(), Ok(usize::MAX)), (String::new(), Err(true)), (text, Ok(128))]
    }

    fn archive_of(sample: &Sample) -> Vec<u8> {
        let mut writer = Writer::default();
        writer.push(sample);
        writer.finish()
    }

    #[test]
    fn records_come_back_and_lines_are_stored_once() {
        let bytes = archive_of(&sample());
        let archive = Archive::open(&bytes).unwrap();
        assert_eq!(archive.get::<Sample>(0), Some(sample()));
        assert_eq!((archive.get::<Sample>(1), archive.get::<usize>(0)), (None, None));
        assert!(bytes.len() < 200, "{} bytes", bytes.len());
    }

    #[test]
    fn a_line_that_starts_as_the_usual_next_one_does_comes_back() {
        let texts = ["a\nb", "a\nbc\n", "a\nb", "a\nb\n", "a\nb\nb"];
        let sample: Sample = texts.map(|text| (text.to_owned(), Ok(0))).into();
        assert_eq!(Archive::open(&archive_of(&sample)).unwrap().get(0), Some(sample));
    }

    #[test]
    fn an_archive_that_is_cut_short_does_not_open() {
        let bytes = archive_of(&sample());
        assert!((0..bytes.len()).all(|len| Archive::open(&bytes[..len]).is_none()));
    }
}
