//! A recipe as its user sets it up.

use std::collections::BTreeSet;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::step::{Kind, Step};
use crate::batch::FloatElement;
use crate::picture::{Decoder, IndexCache};
use crate::vision::batch::Layout;
use crate::vision::settings::DEFAULT_INDEX_MEMORY;

/// A collator that takes pictures through [`Step`]s to a [`RecipeBatch`](super::RecipeBatch) of
/// floats, with their labels, masks or boxes.
///
/// Start from a published one such as [`deit`](Self::deit), or from [`new`](Self::new). It prints
/// its steps. Settings that make no sense are reported when the loader is built.
///
/// ```
/// use batchline::vision::{Recipe, Step};
///
/// let recipe = Recipe::deit(224).classes(1000).without("erase_with_noise").then(Step::grey().chance(0.1));
/// println!("{recipe}");
/// let for_validation = recipe.evaluation();
/// ```
#[derive(Clone)]
#[must_use]
pub struct Recipe<T: FloatElement = f32> {
    pub(super) settings: Settings,
    element: PhantomData<T>,
}

#[derive(Clone)]
pub(super) struct Settings {
    pub views: Vec<Vec<Step>>,
    pub evaluation: Option<Vec<Step>>,
    /// The first view's shorter side, from each of these epochs on.
    pub sides: Vec<(u64, u32)>,
    pub format: Format,
    pub labels: Labels,
    pub targets: Targets,
    pub decoder: Decoder,
    pub cache: Arc<IndexCache>,
    /// A call that could not be carried out.
    pub mistake: Option<String>,
}

/// How values are written.
#[derive(Clone, Copy, Debug)]
pub(super) struct Format {
    pub mean: [f32; 3],
    pub std: [f32; 3],
    pub channels: usize,
    pub layout: Layout,
    /// A batch's width and height are multiples of this.
    pub multiple: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Labels {
    pub classes: Option<usize>,
    pub smoothing: f64,
    /// Their α, which is 0 for one that is off.
    pub mixup: f64,
    pub cutmix: f64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Targets {
    pub has_masks: bool,
    pub ignore_value: i64,
    pub has_boxes: bool,
    pub keeps_crowds: bool,
    /// For each keypoint, the one that it becomes in a mirror.
    pub keypoints: Option<Vec<usize>>,
    pub has_instance_masks: bool,
}

impl Recipe {
    /// These steps, with values from 0 to 1. With none, pictures stay as they are.
    pub fn new(steps: impl IntoIterator<Item = Step>) -> Self {
        let settings = Settings {
            views: vec![steps.into_iter().collect()],
            evaluation: None,
            sides: Vec::new(),
            format: Format {
                mean: [0.0; 3],
                std: [1.0; 3],
                channels: 3,
                layout: Layout::Nchw,
                multiple: 1,
            },
            labels: Labels::default(),
            targets: Targets { ignore_value: 255, ..Targets::default() },
            decoder: Decoder::new(),
            cache: Arc::new(IndexCache::new(DEFAULT_INDEX_MEMORY)),
            mistake: None,
        };
        Self { settings, element: PhantomData }
    }
}

/// # Steps
impl<T: FloatElement> Recipe<T> {
    fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self
    }

    /// Adds another view of each picture. All are cut from one decode.
    pub fn view(self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.set(|settings| settings.views.push(steps.into_iter().collect()))
    }

    /// Adds a step at the end of every view.
    pub fn then(self, step: Step) -> Self {
        self.set(|settings| settings.views.iter_mut().for_each(|view| view.push(step.clone())))
    }

    /// Takes out the steps of this [`name`](Step::name), in every view and group.
    pub fn without(self, name: &str) -> Self {
        self.edit(name, || None)
    }

    /// Puts `step` in place of those of this [`name`](Step::name), in every view and group. It
    /// takes over nothing from them, so give it its own `chance`, `filter` and `fill`.
    pub fn replace(self, name: &str, step: Step) -> Self {
        self.edit(name, || Some(step.clone()))
    }

    fn edit(self, name: &str, new: impl Fn() -> Option<Step>) -> Self {
        self.set(|Settings { views, mistake, .. }| {
            let mut names = BTreeSet::new();
            views.iter_mut().for_each(|view| edit_steps(view, name, &new, &mut names));
            if !names.contains(name) {
                let hint = match name {
                    "mixup" | "cutmix" | "label_smoothing" => {
                        format!("`{name}(0.0)` turns that off")
                    }
                    _ => format!("there are {:?}", Vec::from_iter(names)),
                };
                mistake.get_or_insert(format!("no step is named {name:?}; {hint}"));
            }
        })
    }

    /// The steps of each view, for any other change.
    pub fn views_mut(&mut self) -> &mut Vec<Vec<Step>> {
        &mut self.settings.views
    }

    /// Progressive resizing: from each `(epoch, side)` on, the sizes in the steps are scaled so
    /// that the first view's shorter side is `side`.
    pub fn side_by_epoch(self, schedule: impl IntoIterator<Item = (u64, u32)>) -> Self {
        self.set(|settings| settings.sides = schedule.into_iter().collect())
    }

    /// Sets the steps of [`evaluation`](Self::evaluation).
    pub fn evaluation_steps(self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.set(|settings| settings.evaluation = Some(steps.into_iter().collect()))
    }

    /// The twin for validation: one view without chance, no mixing and no soft labels, but the
    /// same normalization, type and targets. Changes to the training steps or their size leave it as
    /// it is.
    pub fn evaluation(&self) -> Self {
        self.clone().set(|settings| {
            if settings.evaluation.is_none() {
                settings.mistake.get_or_insert(
                    "a recipe of your own needs `evaluation_steps` for its `evaluation`".into(),
                );
            }
            settings.views = Vec::from_iter(settings.evaluation.clone());
            (settings.sides, settings.labels) = Default::default();
        })
    }
}

/// Swaps each step of this name for what `new` gives, and notes the names that it meets.
fn edit_steps(
    steps: &mut Vec<Step>,
    name: &str,
    new: &impl Fn() -> Option<Step>,
    names: &mut BTreeSet<&'static str>,
) {
    steps.retain_mut(|step| {
        names.insert(step.name);
        if step.name == name {
            return new().map(|new| *step = new).is_some();
        }
        if let Kind::Group(_, members) = &mut step.kind {
            edit_steps(members, name, new, names);
        }
        true
    });
}

/// # Values
impl<T: FloatElement> Recipe<T> {
    /// Gives (value / 255 − `mean`) / `std`, by channel.
    pub fn normalize(self, mean: [f32; 3], std: [f32; 3]) -> Self {
        self.set(|settings| {
            (settings.format.mean, settings.format.std, settings.format.channels) = (mean, std, 3)
        })
    }

    /// Gives one channel of grey, as (value / 255 − `mean`) / `std`.
    pub fn normalize_grey(self, mean: f32, std: f32) -> Self {
        self.normalize([mean; 3], [std; 3]).set(|settings| settings.format.channels = 1)
    }

    /// Gives [`bf16`](crate::batch::bf16) or [`f16`](struct@crate::batch::f16): the `f32` rounded
    /// to nearest.
    pub fn dtype<F: FloatElement>(self) -> Recipe<F> {
        Recipe { settings: self.settings, element: PhantomData }
    }

    /// The order of the axes; NCHW by default.
    pub fn layout(self, layout: Layout) -> Self {
        self.set(|settings| settings.format.layout = layout)
    }

    /// A batch is as wide and as high as its largest picture, rounded up to a multiple of this.
    /// The rest of each row is 0.
    pub fn multiple_of(self, pixels: u32) -> Self {
        self.set(|settings| settings.format.multiple = pixels as usize)
    }

    /// See [`Images::decoder`](crate::vision::Images::decoder).
    pub fn decoder(self, decoder: Decoder) -> Self {
        self.set(|settings| settings.decoder = decoder)
    }

    /// See [`Images::index_memory`](crate::vision::Images::index_memory).
    pub fn index_memory(self, bytes: usize) -> Self {
        self.set(|settings| settings.cache = Arc::new(IndexCache::new(bytes)))
    }
}

/// # Labels
impl<T: FloatElement> Recipe<T> {
    /// Adds [`soft_labels`](super::RecipeBatch::soft_labels) over this many classes. A picture
    /// whose label is none of them is then a bad sample.
    pub fn classes(self, count: usize) -> Self {
        self.set(|settings| settings.labels.classes = Some(count))
    }

    /// Spreads this share of each soft label over all the classes.
    pub fn label_smoothing(self, share: f64) -> Self {
        self.set(|settings| settings.labels.smoothing = share)
    }

    /// Blends each row with another, by a weight from Beta(`alpha`, `alpha`) for each batch. With
    /// [`cutmix`](Self::cutmix) too, each takes half of the batches. 0 turns it off.
    pub fn mixup(self, alpha: f64) -> Self {
        self.set(|settings| settings.labels.mixup = alpha)
    }

    /// Gives each row a rectangle of another, whose share is from Beta(`alpha`, `alpha`) before it
    /// is cut to the picture. 0 turns it off.
    pub fn cutmix(self, alpha: f64) -> Self {
        self.set(|settings| settings.labels.cutmix = alpha)
    }
}

/// # Targets
impl<T: FloatElement> Recipe<T> {
    /// Whether each sample's [mask](crate::vision::ImageSample::with_mask) follows its picture.
    pub fn masks(self, follow: bool) -> Self {
        self.set(|settings| settings.targets.has_masks = follow)
    }

    /// What a mask holds where there is no picture; 255 by default.
    pub fn ignore_value(self, value: i64) -> Self {
        self.set(|settings| settings.targets.ignore_value = value)
    }

    /// Whether each sample's [objects](crate::vision::ImageSample::with_objects) follow its picture.
    pub fn boxes(self, follow: bool) -> Self {
        self.set(|settings| settings.targets.has_boxes = follow)
    }

    /// Whether objects that COCO marks as crowds are kept, which they are not by default.
    pub fn crowds(self, keep: bool) -> Self {
        self.set(|settings| settings.targets.keeps_crowds = keep)
    }

    /// Adds the objects' keypoints. `mirrored` has for each the number of the one that it becomes
    /// in a flip, as [`COCO_KEYPOINTS`](super::COCO_KEYPOINTS) does.
    pub fn keypoints(self, mirrored: &[usize]) -> Self {
        self.set(|settings| settings.targets.keypoints = Some(mirrored.to_vec()))
    }

    /// Whether each object's polygons or runs become a mask of its own.
    pub fn instance_masks(self, fill: bool) -> Self {
        self.set(|settings| settings.targets.has_instance_masks = fill)
    }
}

/// A line for each step and setting.
impl<T: FloatElement> fmt::Display for Recipe<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings { views, sides, format, labels, targets, .. } = &self.settings;
        let Format { mean, std, channels, layout, multiple } = format;
        let mut lines = Vec::new();
        for (number, view) in (1..).zip(views) {
            lines.extend((views.len() > 1).then(|| format!("view {number}:")));
            lines.extend(
                view.iter()
                    .map(|step| format!("{}{step}", if views.len() > 1 { "  " } else { "" })),
            );
        }
        let optional = [
            (!sides.is_empty(), format!("side_by_epoch({sides:?})")),
            (*channels == 3, format!("normalize({mean:?}, {std:?})")),
            (*channels == 1, format!("normalize_grey({}, {})", mean[0], std[0])),
            (*multiple != 1, format!("multiple_of({multiple})")),
            (labels.mixup != 0.0, format!("mixup({})", labels.mixup)),
            (labels.cutmix != 0.0, format!("cutmix({})", labels.cutmix)),
            (labels.smoothing != 0.0, format!("label_smoothing({})", labels.smoothing)),
            (labels.classes.is_some(), format!("classes({})", labels.classes.unwrap_or(0))),
            (targets.has_masks, format!("masks, with ignore_value({})", targets.ignore_value)),
            (targets.has_boxes, format!("boxes, with crowds({})", targets.keeps_crowds)),
            (targets.keypoints.is_some(), "keypoints".into()),
            (targets.has_instance_masks, "instance_masks".into()),
        ];
        lines.extend(optional.into_iter().filter(|(is_set, _)| *is_set).map(|(_, line)| line));
        write!(f, "{}\n{:?}, {layout:?}", lines.join("\n"), T::DTYPE)
    }
}

impl<T: FloatElement> fmt::Debug for Recipe<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.to_string().lines().map(str::trim)).finish()
    }
}
