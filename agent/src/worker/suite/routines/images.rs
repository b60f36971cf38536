//! Images of four bytes a pixel, in formats that every device with images has. The kernels are in
//! image.cl.

use opencl3::memory::{
    CL_MEM_COPY_HOST_PTR, CL_MEM_OBJECT_IMAGE2D, CL_MEM_OBJECT_IMAGE2D_ARRAY,
    CL_MEM_OBJECT_IMAGE3D, CL_MEM_READ_ONLY, CL_MEM_WRITE_ONLY, CL_RGBA, CL_UNORM_INT8,
    CL_UNSIGNED_INT8, ClMem, Image,
};
use opencl3::types::cl_image_format;

use crate::worker::errors::Called;
use crate::worker::images;
use crate::worker::suite::host::*;
use crate::worker::support::lacks;

/// Odd, so that a driver that pads its rows has to get its pitches right.
const WIDTH: usize = 13;
const HEIGHT: usize = 7;
const PIXELS: usize = WIDTH * HEIGHT;
const LAYERS: usize = 3;

/// Pixels that differ in every channel.
fn pixels(count: usize) -> Vec<u32> {
    (1..=count as u32).map(|index| index.wrapping_mul(0x9e37_79b9)).collect()
}

fn image(host: &Host, kind: u32, channel: u32, access: u64, pixels: &[u32]) -> Outcome<Image> {
    let format = cl_image_format { image_channel_order: CL_RGBA, image_channel_data_type: channel };
    let layers_if = |wanted| if kind == wanted { pixels.len() / PIXELS } else { 0 };
    let sides = [WIDTH, HEIGHT, layers_if(CL_MEM_OBJECT_IMAGE3D)];
    let description = images::describe(kind, &sides, layers_if(CL_MEM_OBJECT_IMAGE2D_ARRAY));
    assert!(pixels.len() >= PIXELS, "an image has at least one layer");
    let flags = access | CL_MEM_COPY_HOST_PTR;
    let from = pixels.as_ptr().cast_mut().cast();
    // SAFETY: `pixels` holds every layer, and the driver only reads it, before it returns.
    unsafe { Image::create(&host.session.context, flags, &format, &description, from) }
        .called("clCreateImage")
}

fn flat(host: &Host, access: u64, pixels: &[u32]) -> Outcome<Image> {
    image(host, CL_MEM_OBJECT_IMAGE2D, CL_UNSIGNED_INT8, access, pixels)
}

fn expect_image(queue: &Queue, image: &Image, expected: &[u32]) -> Outcome {
    let mut got = vec![UNWRITTEN; PIXELS];
    images::read(&queue.0, image.get(), [WIDTH, HEIGHT, 1], bytemuck::cast_slice_mut(&mut got))?;
    same("image", &got, expected)
}

/// What a kernel with one work-item a pixel reads from the image.
fn sample(host: &Host, name: &str, image: &Image, layers: usize) -> Outcome<Vec<u32>> {
    let queue = host.queue()?;
    let kernel = host.kernel(name)?;
    let out = host.buffer(&vec![UNWRITTEN; PIXELS * layers])?;
    bind(&kernel, &[image, &out])?;
    queue.launch(&kernel, &[WIDTH, HEIGHT, layers], &[])?;
    queue.read(&out, PIXELS * layers, &[])
}

fn read_back(host: &Host, name: &str, kind: u32, layers: usize) -> Outcome {
    let pixels = pixels(PIXELS * layers);
    let image = image(host, kind, CL_UNSIGNED_INT8, CL_MEM_READ_ONLY, &pixels)?;
    same("out", &sample(host, name, &image, layers)?, &pixels)
}

pub fn image_read(host: &Host) -> Outcome {
    read_back(host, "read_flat", CL_MEM_OBJECT_IMAGE2D, 1)
}

/// The embedded profile may have none.
pub fn has_volumes(host: &Host) -> bool {
    !host.session.device.image3d_max_depth().is_ok_and(|depth| depth == 0)
}

pub fn image_volume(host: &Host) -> Outcome {
    if !has_volumes(host) {
        return Err(lacks("3-D images"));
    }
    read_back(host, "read_volume", CL_MEM_OBJECT_IMAGE3D, LAYERS)
}

pub fn image_array(host: &Host) -> Outcome {
    read_back(host, "read_array", CL_MEM_OBJECT_IMAGE2D_ARRAY, LAYERS)
}

pub fn image_write(host: &Host) -> Outcome {
    let queue = host.queue()?;
    let kernel = host.kernel("write_flat")?;
    let pixels = pixels(PIXELS);
    let image = flat(host, CL_MEM_WRITE_ONLY, &[UNWRITTEN; PIXELS])?;
    let from = host.buffer(&pixels)?;
    bind(&kernel, &[&image, &from])?;
    queue.launch(&kernel, &[WIDTH, HEIGHT], &[])?;
    expect_image(&queue, &image, &pixels)
}

/// Reads three pixels to the left: in layer 0 clamped to the edge, in layer 1 to the border colour.
pub fn image_edges(host: &Host) -> Outcome {
    let pixels = pixels(PIXELS);
    let edge = (0..PIXELS).map(|at| pixels[at - (at % WIDTH).min(3)]);
    let border = (0..PIXELS).map(|at| if at % WIDTH < 3 { 0 } else { pixels[at - 3] });
    let got = sample(host, "read_outside", &flat(host, CL_MEM_READ_ONLY, &pixels)?, 2)?;
    same("out", &got, &edge.chain(border).collect::<Vec<_>>())
}

/// Reads half-way between neighbours. The specification leaves the filter's precision open, so
/// the pixels are far apart and the mean may be off by two steps.
pub fn image_linear_filter(host: &Host) -> Outcome {
    let reds: Vec<_> = (0..PIXELS as u32).map(|at| at % 5 * 60).collect();
    let image = image(host, CL_MEM_OBJECT_IMAGE2D, CL_UNORM_INT8, CL_MEM_READ_ONLY, &reds)?;
    sample(host, "read_between", &image, 1)?.into_iter().enumerate().try_for_each(|(at, got)| {
        let mean = (reds[at] + reds[at + usize::from(at % WIDTH + 1 < WIDTH)]) / 2;
        ensure(got.abs_diff(mean) <= 2, format!("out[{at}] is {got}, expected {mean}"))
    })
}

static ORIGIN: [usize; 3] = [6, 2, 0];
static REGION: [usize; 3] = [5, 4, 1];

fn region_at([left, top, _]: [usize; 3]) -> impl Iterator<Item = usize> {
    (top..top + REGION[1]).flat_map(move |y| (left..left + REGION[0]).map(move |x| y * WIDTH + x))
}

pub fn image_copy(host: &Host) -> Outcome {
    let queue = host.queue()?;
    let pixels = pixels(PIXELS);
    let mut expected = [UNWRITTEN; PIXELS];
    let (from, mut to) =
        (flat(host, CL_MEM_READ_ONLY, &pixels)?, flat(host, CL_MEM_WRITE_ONLY, &expected)?);
    let corner = [1, 3, 0];
    let [source, target, region] = [&ORIGIN, &corner, &REGION].map(|sizes| sizes.as_ptr());
    // SAFETY: each array has three elements.
    unsafe { queue.0.enqueue_copy_image(&from, &mut to, source, target, region, &[]) }
        .called("clEnqueueCopyImage")?;
    region_at(ORIGIN).zip(region_at(corner)).for_each(|(from, to)| expected[to] = pixels[from]);
    expect_image(&queue, &to, &expected)
}

pub fn image_fill(host: &Host) -> Outcome {
    let queue = host.queue()?;
    let mut expected = pixels(PIXELS);
    let colour = [1_u32, 2, 3, 4];
    let mut image = flat(host, CL_MEM_WRITE_ONLY, &expected)?;
    let [origin, region] = [&ORIGIN, &REGION].map(|sizes| sizes.as_ptr());
    // SAFETY: the colour has four channels, and the other arrays three elements.
    unsafe { queue.0.enqueue_fill_image(&mut image, colour.as_ptr().cast(), origin, region, &[]) }
        .called("clEnqueueFillImage")?;
    region_at(ORIGIN).for_each(|at| expected[at] = 0x0403_0201);
    expect_image(&queue, &image, &expected)
}

pub fn image_to_buffer(host: &Host) -> Outcome {
    let queue = host.queue()?;
    let pixels = pixels(PIXELS);
    let mut expected = [UNWRITTEN; WORDS];
    let image = flat(host, CL_MEM_READ_ONLY, &pixels)?;
    let mut buffer = host.buffer(&expected)?;
    let [origin, region] = [&ORIGIN, &REGION].map(|sizes| sizes.as_ptr());
    // SAFETY: each array has three elements.
    unsafe {
        queue.0.enqueue_copy_image_to_buffer(&image, &mut buffer, origin, region, 4 * 8, &[])
    }
    .called("clEnqueueCopyImageToBuffer")?;
    region_at(ORIGIN).zip(8..).for_each(|(from, to)| expected[to] = pixels[from]);
    queue.expect(&buffer, &expected, &[])
}
