//! Puts a row together from its columns, by their definition and repetition levels.
//!
//! The parquet crate's own row reader cuts old timestamps to milliseconds, and allocates every
//! field's name for every row.

use std::ops::Range;

use parquet::basic::{ConvertedType, Repetition};
use parquet::schema::types::Type;

use super::column::Cursor;
use crate::import::encode::{self, Open};
use crate::import::settings::too_deep;
use crate::{Error, Result};

pub(super) struct Shape {
    kind: Kind,
    /// The leaf columns under it; never empty.
    leaves: Range<usize>,
}

enum Kind {
    Leaf,
    Struct(Vec<(String, Shape)>),
    /// Null below this definition level.
    Optional(i16, Box<Shape>),
    /// An array of its one part, or a map of its two; empty below the definition level.
    Repeated(Levels, Vec<Shape>),
}

#[derive(Clone, Copy, Default)]
struct Levels {
    definition: i16,
    repetition: i16,
    depth: usize,
}

struct Builder {
    next_leaf: usize,
    max_depth: usize,
}

impl Builder {
    /// Builds a kind, and notes the leaves that it took.
    fn shape(&mut self, build: impl FnOnce(&mut Self) -> Result<Kind>) -> Result<Shape> {
        let first = self.next_leaf;
        let kind = build(self)?;
        match self.next_leaf > first {
            true => Ok(Shape { kind, leaves: first..self.next_leaf }),
            false => Err(Error::data("its schema has a group with no columns")),
        }
    }

    fn field(&mut self, field: &Type, levels: Levels) -> Result<Shape> {
        match repetition(field) {
            Repetition::REQUIRED => self.content(field, levels),
            Repetition::OPTIONAL => self.shape(|this| {
                let levels = Levels { definition: levels.definition + 1, ..levels };
                Ok(Kind::Optional(levels.definition, Box::new(this.content(field, levels)?)))
            }),
            Repetition::REPEATED => {
                self.repeated(levels, |this, at| Ok(vec![this.content(field, at)?]))
            }
        }
    }

    fn repeated(
        &mut self,
        Levels { definition, repetition, depth }: Levels,
        parts: impl FnOnce(&mut Self, Levels) -> Result<Vec<Shape>>,
    ) -> Result<Shape> {
        let levels = Levels { definition: definition + 1, repetition: repetition + 1, depth };
        self.shape(|this| Ok(Kind::Repeated(levels, parts(this, levels)?)))
    }

    /// A field's value, whatever its repetition.
    fn content(&mut self, field: &Type, levels: Levels) -> Result<Shape> {
        use ConvertedType::{LIST, MAP, MAP_KEY_VALUE};
        if field.is_primitive() {
            self.next_leaf += 1;
            return Ok(Shape { kind: Kind::Leaf, leaves: self.next_leaf - 1..self.next_leaf });
        }
        if levels.depth == self.max_depth {
            return Err(too_deep(self.max_depth));
        }
        let levels = Levels { depth: levels.depth + 1, ..levels };
        let inner = match field.get_fields() {
            [only] if repetition(only) == Repetition::REPEATED => Some(only),
            _ => None,
        };
        let parts =
            inner.filter(|inner| inner.is_group()).map_or(&[][..], |inner| inner.get_fields());
        let wraps_element = |inner: &Type| {
            // Older writers have no wrapper between a list and its elements.
            matches!(parts, [only] if repetition(only) != Repetition::REPEATED)
                && inner.name() != "array"
                && inner.name() != format!("{}_tuple", field.name())
        };
        let of_parts =
            |this: &mut Self, at| parts.iter().map(|part| this.field(part, at)).collect();
        match (field.get_basic_info().converted_type(), inner) {
            (LIST, Some(inner)) if !wraps_element(inner) => self.field(inner, levels),
            (LIST | MAP | MAP_KEY_VALUE, Some(_)) if matches!(parts.len(), 1 | 2) => {
                self.repeated(levels, of_parts)
            }
            _ => self.shape(|this| {
                let fields = field.get_fields().iter();
                let named =
                    fields.map(|field| Ok((field.name().into(), this.field(field, levels)?)));
                named.collect::<Result<_>>().map(Kind::Struct)
            }),
        }
    }
}

fn repetition(field: &Type) -> Repetition {
    let info = field.get_basic_info();
    if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED }
}

impl Shape {
    pub fn of(schema: &Type, max_depth: usize) -> Result<Self> {
        let shape = Builder { next_leaf: 0, max_depth }.content(schema, Levels::default())?;
        if shape.depth() <= max_depth { Ok(shape) } else { Err(too_deep(max_depth)) }
    }

    /// The levels of its values. They can outnumber the schema's: a repeated group is two.
    fn depth(&self) -> usize {
        let inner = match &self.kind {
            Kind::Leaf => return 0,
            Kind::Optional(_, shape) => return shape.depth(),
            Kind::Struct(fields) => fields.iter().map(|(_, shape)| shape.depth()).max(),
            Kind::Repeated(_, parts) => parts.iter().map(Self::depth).max(),
        };
        1 + inner.unwrap_or(0)
    }

    /// Appends the next value, giving up once `out` is longer than `most`.
    pub fn encode(&self, cursors: &mut [Cursor], out: &mut Vec<u8>, most: usize) -> Result<()> {
        let first = self.leaves.start;
        match &self.kind {
            Kind::Leaf => cursors[first].encode(out)?,
            Kind::Struct(fields) => {
                encode::map(out, fields.len());
                for (name, shape) in fields {
                    encode::text(out, name);
                    (shape.encode(cursors, out, most)).map_err(|error| error.context(name))?;
                }
            }
            Kind::Optional(level, shape) if cursors[first].definition() >= *level => {
                shape.encode(cursors, out, most)?;
            }
            Kind::Optional(..) => {
                cursors[self.leaves.clone()].iter_mut().for_each(Cursor::skip);
                encode::null(out);
            }
            Kind::Repeated(levels, parts) => {
                let (open, mut len) = (Open::new(out), 0);
                let mut more = cursors[first].definition() >= levels.definition;
                if !more {
                    cursors[self.leaves.clone()].iter_mut().for_each(Cursor::skip);
                }
                while more && out.len() <= most {
                    parts.iter().try_for_each(|part| part.encode(cursors, out, most))?;
                    len += 1;
                    more = cursors[first].repetition() == levels.repetition;
                }
                open.close(out, if parts.len() == 2 { encode::map } else { encode::array }, len);
            }
        }
        Ok(())
    }
}
