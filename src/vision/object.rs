//! One thing in a picture, and its outline in COCO's forms.

use serde::Deserialize;

use super::plan::Size;
use crate::{Error, Result};

/// One thing in a picture, in pixels of the upright picture from its top left corner.
///
/// It deserializes from a COCO annotation. The label is `category_index`, which an
/// [import](crate::import) adds, or else `category_id`.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Annotation")]
pub struct Object {
    /// Left, top, right and bottom.
    pub(super) bounds: [f64; 4],
    pub(super) label: i64,
    pub(super) is_crowd: bool,
    /// For each, x, y and its visibility, which is 0 for one that is not marked.
    pub(super) keypoints: Vec<f64>,
    pub(super) outline: Option<Outline>,
}

#[derive(Deserialize)]
struct Annotation {
    /// Left, top, width and height.
    bbox: [f64; 4],
    category_id: i64,
    category_index: Option<i64>,
    iscrowd: Option<Flag>,
    keypoints: Option<Vec<f64>>,
    segmentation: Option<Outline>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Flag {
    Bool(bool),
    Number(f64),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "a segmentation must be polygons, or `counts` and `size`")]
pub(super) enum Outline {
    /// Each is x and y in turn.
    Polygons(Vec<Vec<f64>>),
    /// The lengths of the runs outside and inside, column by column. `size` is height and width.
    Runs { counts: Counts, size: [usize; 2] },
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub(super) enum Counts {
    Plain(Vec<i64>),
    Packed(String),
}

impl From<Annotation> for Object {
    fn from(annotation: Annotation) -> Self {
        let [x, y, width, height] = annotation.bbox;
        Self {
            bounds: [x, y, x + width, y + height],
            label: annotation.category_index.unwrap_or(annotation.category_id),
            is_crowd: annotation.iscrowd.is_some_and(|flag| match flag {
                Flag::Bool(is_set) => is_set,
                Flag::Number(number) => number != 0.0,
            }),
            keypoints: annotation.keypoints.unwrap_or_default(),
            outline: annotation.segmentation,
        }
    }
}

impl Object {
    /// A box, by its left, top, right and bottom edges.
    pub fn new(bounds: [f32; 4], label: i64) -> Self {
        Self {
            bounds: bounds.map(f64::from),
            label,
            is_crowd: false,
            keypoints: Vec::new(),
            outline: None,
        }
    }

    /// Gives it points of x, y and visibility, which is 0 for one that is not marked.
    #[must_use]
    pub fn with_keypoints(self, points: &[[f32; 3]]) -> Self {
        Self {
            keypoints: points.as_flattened().iter().map(|&value| value.into()).collect(),
            ..self
        }
    }

    /// Gives it an outline. Each polygon is x and y in turn.
    #[must_use]
    pub fn with_polygons(self, polygons: Vec<Vec<f64>>) -> Self {
        Self { outline: Some(Outline::Polygons(polygons)), ..self }
    }
}

impl Outline {
    /// Replaces `inside` with 1 or 0 for each pixel, column by column, as pycocotools would.
    pub(super) fn fill(&self, (width, height): Size, inside: &mut Vec<u8>) -> Result<()> {
        inside.clear();
        inside.resize(width * height, 0);
        let mut fill = |borders: &[usize]| {
            for run in borders.chunks(2) {
                let end = run.get(1).map_or(inside.len(), |&end| end.min(inside.len()));
                inside[run[0].min(end)..end].fill(1);
            }
        };
        match self {
            Self::Polygons(polygons) => polygons
                .iter()
                .try_for_each(|polygon| crossings(polygon, (width, height)).map(|at| fill(&at))),
            Self::Runs { size: [rows, columns], .. } if (*columns, *rows) != (width, height) => {
                Err(Error::data(format!(
                    "an object's mask is {columns}×{rows}, but its picture is {width}×{height}"
                )))
            }
            Self::Runs { counts, .. } => {
                let borders =
                    counts.borders().filter(|borders| borders.last() == Some(&(width * height)));
                borders
                    .map(|borders| fill(&borders))
                    .ok_or_else(|| Error::data("an object's runs do not add up to its picture"))
            }
        }
    }
}

impl Counts {
    /// Where each run ends.
    fn borders(&self) -> Option<Vec<usize>> {
        let unpacked;
        let lengths = match self {
            Self::Plain(lengths) => lengths,
            Self::Packed(text) => {
                unpacked = unpack(text)?;
                &unpacked
            }
        };
        let mut end = 0usize;
        lengths
            .iter()
            .map(|&length| end.checked_add(length.try_into().ok()?).inspect(|&next| end = next))
            .collect()
    }
}

/// Five bits a character, lowest first, with a sixth that says whether more follow. From the
/// fourth on, a length is the difference from the one two before.
fn unpack(text: &str) -> Option<Vec<i64>> {
    let (mut lengths, mut value, mut shift) = (Vec::<i64>::new(), 0i64, 0);
    for code in text.bytes().map(|byte| byte.checked_sub(48)) {
        let code = code.filter(|_| shift < 55)?;
        value |= i64::from(code & 31) << shift;
        shift += 5;
        if code & 32 == 0 {
            let signed = value << (64 - shift) >> (64 - shift);
            lengths.push(signed.checked_add(if lengths.len() > 2 {
                lengths[lengths.len() - 2]
            } else {
                0
            })?);
            (value, shift) = (0, 0);
        }
    }
    Some(lengths)
}

/// The places, column by column, at which a polygon is entered or left. Its edges are walked on a
/// grid five times as fine, and counted where they pass the middle of a column.
fn crossings(polygon: &[f64], (width, height): Size) -> Result<Vec<usize>> {
    const FINE: i64 = 5;
    let farthest = 4.0 * width.max(height) as f64 + 1000.0;
    if !polygon.len().is_multiple_of(2) || !polygon.iter().all(|value| value.abs() <= farthest) {
        return Err(Error::data(
            "an object's polygon is not pairs of numbers in or near its picture",
        ));
    }
    let corners = polygon
        .as_chunks::<2>()
        .0
        .iter()
        .map(|corner| corner.map(|value| (FINE as f64 * value + 0.5) as i64));
    let (mut places, mut before) = (Vec::new(), None::<[i64; 2]>);
    for (from, to) in corners.clone().zip(corners.cycle().skip(1)) {
        let long = usize::from((to[0] - from[0]).abs() < (to[1] - from[1]).abs());
        let (start, end) = if from[long] > to[long] { (to, from) } else { (from, to) };
        let steps = end[long] - start[long];
        let slope = (end[1 - long] - start[1 - long]) as f64 / steps.max(1) as f64;
        for step in (0..=steps).map(|step| if start == from { step } else { steps - step }) {
            let mut point = [start[long] + step; 2];
            point[1 - long] = (start[1 - long] as f64 + slope * step as f64 + 0.5) as i64;
            let Some(last) = before.replace(point).filter(|last| last[0] != point[0]) else {
                continue;
            };
            let passed = if point[0] < last[0] { point[0] } else { point[0] - 1 } - FINE / 2;
            if passed % FINE == 0 && (0..width as i64).contains(&(passed / FINE)) {
                let row = (point[1].min(last[1]) - FINE / 2 + FINE - 1)
                    .div_euclid(FINE)
                    .clamp(0, height as i64);
                places.push((passed / FINE) as usize * height + row as usize);
            }
        }
    }
    places.sort_unstable();
    Ok(places)
}
