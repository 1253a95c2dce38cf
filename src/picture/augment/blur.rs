//! Gaussian blur as Pillow approximates it: three boxes along each axis, with fractional ends.

use crate::picture::workspace::Workspace;

const PASSES: f64 = 3.0;

impl Workspace {
    pub(crate) fn blur(&mut self, sigma: f64) {
        // Gwosdek and others, "Theoretical foundations of Gaussian convolution by extended box
        // filtering", 2011.
        let variance = sigma * sigma / PASSES;
        let whole = (((12.0 * variance + 1.0).sqrt() - 1.0) / 2.0).floor();
        let part = (2.0 * whole + 1.0) * (whole * (whole + 1.0) - 3.0 * variance)
            / (6.0 * (variance - (whole + 1.0) * (whole + 1.0)));
        let Self { cpu, planes, spare, rows, .. } = self;
        for _ in ["across", "down"] {
            spare.transpose_from(*cpu, planes);
            rows.prepare_box(spare.height, whole + part);
            rows.apply(*cpu, spare, planes);
            rows.apply(*cpu, planes, spare);
            rows.apply(*cpu, spare, planes);
        }
    }
}
