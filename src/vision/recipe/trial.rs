//! A built-in picture through every kernel, for a device to check itself against the host.

use super::draw::Zoom;
use super::mix::Mix;
use super::settings::Recipe;
use super::step::Step;
use super::store::{QUANTILES, Rendered, Store};
use crate::batch::{Array, DType, Lease};
use crate::picture::{Cpu, Filter, Mixing, Program, Workspace};
use crate::vision::images::{IMAGENET_MEAN, IMAGENET_STD};
use crate::vision::{offload, render};
use crate::{KeyedRng, Result};

const PICTURE: &[u8] = include_bytes!("trial.jpg");
const SIDE: usize = 16;
const ROWS: usize = 64;

/// The program, and the values that the host renders of it.
pub(in crate::vision) fn trial() -> Result<(Program, Vec<f32>)> {
    let filters = [Filter::Nearest, Filter::Bilinear, Filter::Bicubic];
    let settings = Recipe::new([
        Step::one_of(filters.map(|filter| {
            Step::random_resized_crop([SIDE as u32; 2], 0.1..=1.0, 0.5..=2.0).filter(filter)
        })),
        Step::flip().chance(0.5),
        Step::one_of(filters.map(|filter| Step::timm_rand_augment(4, 5.0, 2.0).filter(filter))),
        Step::erase_with_noise(0.1..=0.3, 0.5..=2.0).chance(0.5),
    ])
    .normalize(IMAGENET_MEAN, IMAGENET_STD)
    .settings;
    let (source, size) = (settings.decoder.open(PICTURE, &[])?, (SIDE, SIDE));
    let (mut workspace, mut rng) = (Workspace::new(Cpu::detect()), KeyedRng::new(0));
    let (mut plans, mut drafts, mut starts, mut rendered) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROWS {
        settings.plan(source.size(), Zoom(1.0), &mut rng, &mut plans)?;
        offload::draft(&plans[0], (&source, &settings.cache), &mut rng, &mut workspace)?;
        starts.push(drafts.len());
        drafts.extend_from_slice(workspace.draft.bytes());
        workspace.render(&source, &plans[0].resize, None)?;
        render::finish(&plans[0], &mut rng, &mut workspace)?;
        let (channels, stride) = workspace.planes.channels();
        rendered.push((channels.map(<[u8]>::to_vec), stride, plans[0].erasure.clone()));
    }

    let (mix, partners) = (Mix::Blend(0.7), Vec::from_iter((0..ROWS).rev()));
    let row = |number: usize| {
        let (channels, stride, erasure) = &rendered[number];
        Rendered {
            channels: channels.each_ref().map(Vec::as_slice),
            stride: *stride,
            size,
            erasure: erasure.as_ref(),
        }
    };
    let mut expected = vec![0.0; ROWS * 3 * SIDE * SIDE];
    for (number, out) in expected.chunks_mut(3 * SIDE * SIDE).enumerate() {
        Store::default().write(
            workspace.cpu,
            &settings.format,
            row(number),
            Some((row(partners[number]), &mix)),
            size,
            out,
        );
    }
    let program = Program::new(
        (Array::from_slice(&drafts, &[drafts.len()])?, drafts.len()),
        &starts,
        settings.format.for_device((size, size), DType::F32, Some(&mix)),
        Mixing { partners: &partners, quantiles: &QUANTILES },
        |len| Array::new(&[len], Lease::unpooled),
    )?;
    Ok((program, expected))
}
