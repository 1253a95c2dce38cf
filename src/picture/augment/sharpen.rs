//! Sharpness: a blend with the picture smoothed over 3×3 pixels. The border stays as it is.

use super::mixing::enhanced;
use crate::picture::workspace::Workspace;

impl Workspace {
    pub(crate) fn sharpen(&mut self, factor: f32) {
        let Self { cpu, planes, spare, .. } = self;
        let (width, height, stride) = (planes.width, planes.height, planes.stride);
        if width < 3 {
            return;
        }
        spare.copy_from(planes, planes.whole());
        cpu.run(
            #[inline(always)]
            || {
                for plane in 0..planes.count {
                    for y in 1..height.saturating_sub(1) {
                        let out = &mut planes.row_mut(plane, y)[1..width - 1];
                        let around: [&[u8]; 9] = std::array::from_fn(|at| {
                            &spare.plane(plane)[(y + at / 3 - 1) * stride + at % 3..][..out.len()]
                        });
                        for x in 0..out.len() {
                            let sum = (0..9).fold(4 * u16::from(around[4][x]), |sum, at| {
                                sum + u16::from(around[at][x])
                            });
                            out[x] = enhanced(((sum + 6) / 13) as u8, around[4][x], factor);
                        }
                    }
                }
            },
        );
    }
}
