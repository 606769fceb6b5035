import torch

import robench
from tests import toys


def test_clouds_pass_through_images_unchanged_but_for_the_pixels_that_were():
    def one_pixel(model, batch, threat):
        view = robench.ImageModel(model, batch)
        assert view.images.shape == (len(batch), 3, 16, 1)
        assert view.images.min() > 0 and view.images.max() < 1
        torch.testing.assert_close(view(view.images), model(batch.points), atol=1e-5, rtol=0)
        view.images[:, 0, 5] += view.in_pixels(0.3)
        return view.to_points(view.images)

    samples = toys.run(attacks=[one_pixel], threats=["moved=1"]).samples()
    assert set(samples.moved) == {1}
    assert (samples.linf - 0.3).abs().max() < 1e-6
