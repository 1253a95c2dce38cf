//! Grey and saturation.

use super::mixing::{enhanced, luma};
use crate::picture::workspace::Workspace;

impl Workspace {
    /// Leaves one plane.
    pub(crate) fn make_grey(&mut self) {
        let Some([r, g, b]) = self.planes.rgb_mut() else { return };
        self.cpu.run(
            #[inline(always)]
            || r.iter_mut().zip(g.iter().zip(&*b)).for_each(|(r, (&g, &b))| *r = luma(*r, g, b)),
        );
        self.planes.count = 1;
    }

    pub(crate) fn saturate(&mut self, factor: f32) {
        let Some([r, g, b]) = self.planes.rgb_mut() else { return };
        self.cpu.run(
            #[inline(always)]
            || {
                for ((r, g), b) in r.iter_mut().zip(g).zip(b) {
                    let grey = luma(*r, *g, *b);
                    *r = enhanced(grey, *r, factor);
                    *g = enhanced(grey, *g, factor);
                    *b = enhanced(grey, *b, factor);
                }
            },
        );
    }
}
