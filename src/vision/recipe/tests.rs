use super::draw::{Zoom, fixed_size};
use super::store::{Rendered, Store};
use super::*;
use crate::KeyedRng;
use crate::picture::{Cpu, Filter, Picture, Source, Workspace};
use crate::vision::{Layout, render};

fn random_step(rng: &mut KeyedRng) -> Step {
    let size = [0; 2].map(|_| 1 + rng.below(70) as u32);
    let filter = [Filter::Nearest, Filter::Bilinear, Filter::Bicubic][rng.below(3) as usize];
    let fill = [rng.next_u64() as u8, 9, 9];
    let step = match rng.below(28) {
        0 => Step::random_resized_crop(size, 0.1..=1.0, 0.5..=2.0).filter(filter),
        1 => Step::resize(size).filter(filter),
        2 => Step::resize_shorter([size[0]], Some(90)).filter(filter),
        3 => Step::scale_jitter(size, 0.1..=2.0).filter(filter),
        4 => Step::letterbox(size).filter(filter).fill(fill),
        5 => Step::pad(3).fill(fill),
        6 => Step::random_crop(size).fill(fill),
        7 => Step::center_crop(size),
        8 => Step::flip(),
        9 => Step::flip_vertically(),
        10 => Step::rotate(-180.0..=180.0).filter(filter).fill(fill),
        11 => Step::shear_x(-2.0..=2.0).filter(filter).fill(fill),
        12 => Step::shear_y(-2.0..=2.0).filter(filter),
        13 => Step::translate_x(-1.0..=1.0).filter(filter),
        14 => Step::translate_y(-1.0..=1.0).filter(filter).fill(fill),
        15 => Step::color_jitter(0.9, 2.0, 2.0, 0.5),
        16 => Step::sharpness(0.0..=3.0),
        17 => Step::blur(0.0..=6.0),
        18 => Step::grey(),
        19 => Step::equalize(),
        20 => Step::autocontrast(),
        21 => Step::rand_augment(3, 30).filter(filter),
        22 => Step::timm_rand_augment(3, 7.0, 3.0).filter(filter).fill(fill),
        23 => Step::trivial_augment_wide().filter(filter),
        24 => Step::one_of([random_step(rng), random_step(rng)]),
        25 => Step::random_order([random_step(rng), random_step(rng)]),
        26 => Step::all([random_step(rng), random_step(rng)]),
        _ => Step::posterize(rng.below(9) as u8),
    };
    if rng.chance(0.2) { step.chance(0.5) } else { step }
}

#[test]
fn random_recipes_give_the_same_bytes_on_any_processor_and_the_size_that_they_promise() {
    let mut workspaces = Cpu::all().map(Workspace::new);
    for seed in 0..400 {
        let rng = &mut KeyedRng::new(seed);
        let [width, height] =
            [0; 2].map(|_| 1 + rng.below(if seed % 4 == 0 { 3 } else { 60 }) as u32);
        let picture = Picture::new(
            width,
            height,
            (0..3 * width * height).map(|_| rng.next_u64() as u8).collect(),
        )
        .unwrap();
        let recipe = Recipe::new((0..3).map(|_| random_step(rng)).collect::<Vec<_>>());
        let recipe = recipe
            .then(Step::erase_with_noise(0.1..=0.3, 0.5..=2.0))
            .normalize([0.4; 3], [0.2, 0.3, 0.4]);
        let settings =
            recipe.clone().layout([Layout::Nchw, Layout::Nhwc][seed as usize % 2]).settings;
        let (source, mut plans) = (Source::from(&picture), Vec::new());
        settings.check().unwrap();
        settings.plan(source.size(), Zoom(1.0), rng, &mut plans).unwrap();
        let plan = &plans[0];
        assert!(
            fixed_size(&settings.views[0], None, Zoom(1.0)).is_none_or(|size| size == plan.size),
            "{recipe}"
        );
        // One is cut from a shared decode, which must make no difference either.
        workspaces[0].render(&source, &plan.resize, None).unwrap();
        workspaces[1].decode_shared(&source, [&plan.resize].into_iter(), None).unwrap();
        workspaces[1].render_shared(&plan.resize).unwrap();
        workspaces[2].render(&source, &plan.resize, None).unwrap();
        let [portable, vector, widest] = workspaces.each_mut().map(|workspace| {
            render::finish(plan, rng, workspace).unwrap();
            let ((channels, stride), mut row) =
                (workspace.planes.channels(), vec![0f32; 3 * plan.size.0 * plan.size.1]);
            let rendered =
                Rendered { channels, stride, size: plan.size, erasure: plan.erasure.as_ref() };
            Store::default().write(
                workspace.cpu,
                &settings.format,
                rendered,
                None,
                plan.size,
                &mut row,
            );
            row
        });
        assert!(vector == portable && widest == portable, "seed {seed}: {recipe}");
    }
}
