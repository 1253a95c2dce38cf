//! Turning the hue, through HSV of eight bits.

use super::mixing::rounded;
use crate::picture::workspace::Workspace;

impl Workspace {
    /// `shift` is in 255ths of a turn. Even 0 changes pixels, as the way through HSV does.
    pub(crate) fn turn_hue(&mut self, shift: u8) {
        let Some([r, g, b]) = self.planes.rgb_mut() else { return };
        self.cpu.run(
            #[inline(always)]
            || {
                for ((r, g), b) in r.iter_mut().zip(g).zip(b) {
                    let (hue, saturation, value) =
                        to_hsv(f32::from(*r), f32::from(*g), f32::from(*b));
                    let turned = hue + f32::from(shift);
                    (*r, *g, *b) =
                        to_rgb(pick(turned > 255.0, turned - 256.0, turned), saturation, value);
                }
            },
        );
    }
}

#[inline(always)]
fn pick(condition: bool, then: f32, otherwise: f32) -> f32 {
    std::hint::select_unpredictable(condition, then, otherwise)
}

/// Whole numbers from 0 to 255. One step of hue is up to six grey levels, so it is rounded where
/// Pillow rounds it: in `f64`, but stored as `f32` in between.
#[inline(always)]
fn to_hsv(r: f32, g: f32, b: f32) -> (f32, f32, f32) {
    let (high, low) = (pick(r > g, r, g), pick(r > g, g, r));
    let (value, least) = (pick(high > b, high, b), pick(low < b, low, b));
    let range = value - least;
    let (is_red, is_green) = (r == value, g == value);
    let (plus, minus) =
        (pick(is_red, b, pick(is_green, r, g)), pick(is_red, g, pick(is_green, b, r)));
    let share = |sample: f32| f64::from((value - sample) / pick(range > 0.0, range, 1.0));
    let sixths = (f64::from(pick(is_red, 0.0, pick(is_green, 2.0, 4.0))) + share(plus)
        - share(minus)) as f32;
    let turns = f64::from(sixths) / 6.0 + 1.0;
    let hue = (f64::from((turns - turns.floor()) as f32) * 255.0).floor() as f32;
    let saturation = (f64::from(range / pick(value > 0.0, value, 1.0)) * 255.0).floor() as f32;
    (hue, saturation, value)
}

#[inline(always)]
fn to_rgb(hue: f32, saturation: f32, value: f32) -> (u8, u8, u8) {
    let (sixths, chroma) = (hue * (6.0 / 255.0), value * saturation * (1.0 / 255.0));
    let channel = |offset: f32| {
        let place = sixths + offset;
        let place = pick(place >= 6.0, place - 6.0, place);
        let fall = pick(place < 4.0 - place, place, 4.0 - place);
        rounded(value - chroma * pick(fall > 0.0, pick(fall < 1.0, fall, 1.0), 0.0))
    };
    (channel(5.0), channel(3.0), channel(1.0))
}
