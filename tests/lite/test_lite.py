import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import dotms
import dotms.lite as mslite
from dotms._runtime.planner import Planner
from support import Builder
from support.files import encrypted

DIGITS = Path(__file__).parents[2] / "models" / "digits.ms"
LITE = mslite.ModelType.MINDIR_LITE


def built(path, context=None):
    model = mslite.Model()
    model.build_from_file(path, LITE, context)
    return model


@pytest.fixture
def adder(tmp_path):
    g = Builder()
    (tmp_path / "add.ms").write_bytes(g.build(g.AddFusion(g.input("x", (-1, 2), np.int32), [10, 20], name="y")))
    return built(tmp_path / "add.ms")


def fails(kind, message, function, *arguments):
    with pytest.raises(kind, match=message) as caught:
        function(*arguments)
    assert isinstance(caught.value, dotms.Error)


def test_the_usual_script(adder):
    context = mslite.Context()
    context.target = ["cpu"]
    context.cpu.thread_num = 1
    model = built(adder.model_path_, context)
    inputs = model.get_inputs()
    assert (inputs[0].name, inputs[0].shape, inputs[0].data_size) == ("x", [-1, 2], 0)
    model.resize(inputs, [[2, 2]])
    assert (inputs[0].shape, inputs[0].element_num, inputs[0].data_size) == ([2, 2], 4, 16)
    assert model.get_inputs()[0].shape == [2, 2]
    inputs[0].set_data_from_numpy(np.int32([1, 2, 3, 4]))
    (y,) = model.predict(inputs)
    assert (y.name, y.dtype, y.shape, y.format) == ("y", mslite.DataType.INT32, [2, 2], mslite.Format.NHWC)
    assert y.get_data_to_numpy().tolist() == [[11, 22], [13, 24]]


def test_the_forms_of_release_2_7(adder):
    assert adder.get_outputs()[0].shape == [-1, 2]
    adder.resize(tuple(adder.get_inputs()), ((1, 2),))
    (meta,) = adder.get_outputs()
    assert (meta.name, meta.shape, meta.data_size) == ("y", [1, 2], 8)
    assert adder.predict((np.int32([[1, 2]]),))[0].get_data_to_numpy().tolist() == [[11, 22]]
    out = mslite.Tensor(shape=meta.shape, dtype=meta.dtype)
    kept = out.get_data_to_numpy()
    assert adder.predict([mslite.Tensor(np.int32([[3, 4]]))], [out]) == [out]
    assert kept.tolist() == [[13, 24]]
    fails(RuntimeError, r"int32\[1, 2\]", adder.predict, [kept], [mslite.Tensor()])
    fails(TypeError, "not int32.3.", mslite.Tensor, kept, [3])


def test_inputs_share_memory_and_outputs_do_not(adder):
    x = np.int32([[1, 2]])
    inputs = [mslite.Tensor(x)]
    first = adder.predict(inputs)[0].get_data_to_numpy()
    x += 1
    inputs[0].get_data_to_numpy()[0, 0] = 5
    assert adder.predict(inputs)[0].get_data_to_numpy().tolist() == [[15, 23]]
    assert first.tolist() == [[11, 22]]


def test_what_a_tensor_takes(adder):
    (x,) = adder.get_inputs()
    fails(RuntimeError, "resize first", x.set_data_from_numpy, np.int32([1, 2]))
    x.shape = [2, 2]
    for array in np.int32([[1, 3], [2, 4]]).T, np.int64([1, 2, 3, 4]):
        x.set_data_from_numpy(array)
        assert x.get_data_to_numpy().tolist() == [[1, 2], [3, 4]]
    fails(RuntimeError, "overflow", x.set_data_from_numpy, np.int64([2**40] * 4))
    fails(RuntimeError, r"'x' expects int32\[2, 2\], but got float32\[4\]", x.set_data_from_numpy, np.ones(4, "f"))
    fails(RuntimeError, r"got int32\[3\]", x.set_data_from_numpy, np.int32([1, 2, 3]))
    fails(TypeError, "ndarray", x.set_data_from_numpy, [1, 2, 3, 4])


def test_channels_first_is_refused_where_it_changes_the_order():
    colour, grey = mslite.Tensor(shape=[1, 8, 8, 3]), mslite.Tensor(shape=[1, 8, 8, 1])
    fails(RuntimeError, "looks like NCHW", colour.set_data_from_numpy, np.ones((1, 3, 8, 8), "f"))
    grey.set_data_from_numpy(np.ones((1, 1, 8, 8), "f"))
    assert grey.get_data_to_numpy().sum() == 64


def test_an_input_without_data_is_zeros(adder):
    adder.resize(adder.get_inputs(), [[1, 2]])
    with pytest.warns(RuntimeWarning, match="'x' has no data"):
        assert adder.predict(adder.get_inputs())[0].get_data_to_numpy().tolist() == [[10, 20]]


def test_a_bad_resize_changes_nothing(adder):
    inputs = adder.get_inputs()
    fails(RuntimeError, "node 'y'", adder.resize, inputs, [[1, 3]])
    fails(RuntimeError, "negative", adder.resize, inputs, [[-1, 2]])
    fails(ValueError, "2 shape", adder.resize, inputs, [[1, 2], [1, 2]])
    fails(TypeError, r"dims\[0\]\[1\]", adder.resize, inputs, [[1, 2.0]])
    assert inputs[0].shape == adder.get_inputs()[0].shape == [-1, 2]


def test_resize_makes_the_plan_that_the_next_calls_use(adder, monkeypatch):
    monkeypatch.delattr("dotms.lite.model.infer_for_display")
    adder.resize(adder.get_inputs(), [[3, 2]])
    monkeypatch.delattr(Planner, "start")
    assert adder.get_outputs() == (mslite.TensorMeta("y", mslite.DataType.INT32, [3, 2], mslite.Format.NHWC),)
    assert adder.predict([np.zeros((3, 2), np.int32)])[0].shape == [3, 2]


def test_a_limit_waits_for_predict(adder):
    adder.resize(adder.get_inputs(), [[2**40, 2]])
    assert adder.get_outputs()[0].shape == [2**40, 2]
    fails(dotms.LimitError, "max_memory", adder.predict, [np.broadcast_to(np.int32(0), (2**40, 2))])


def test_building_fails_with_a_reason(tmp_path):
    (tmp_path / "empty.ms").touch()
    fails(RuntimeError, "empty", built, tmp_path / "empty.ms")
    fails(dotms.InvalidModelError, "cannot read", built, tmp_path / "missing.ms")
    fails(TypeError, "model_path", built, 3)
    fails(TypeError, "context", built, DIGITS, {})
    fails(TypeError, "model_type", mslite.Model().build_from_file, DIGITS, 4)
    fails(RuntimeError, "build_from_file first", mslite.Model().predict, [])


def test_an_encrypted_file(adder, tmp_path):
    key, path, model = bytes(range(65, 81)), tmp_path / "secret.ms", mslite.Model()
    path.write_bytes(encrypted(Path(adder.model_path_).read_bytes(), key))
    fails(RuntimeError, "encrypted", built, path)
    fails(RuntimeError, "key", lambda: model.build_from_file(path, LITE, dec_key=key[::-1]))
    fails(TypeError, "dec_key must be bytes", lambda: model.build_from_file(path, LITE, dec_key=key.hex()))
    model.build_from_file(path, LITE, dec_key=key)
    assert model.predict([np.int32([[1, 2]])])[0].get_data_to_numpy().tolist() == [[11, 22]]


def test_data_of_the_right_size_takes_the_present_shape(adder):
    adder.resize(adder.get_inputs(), [[2, 2]])
    flat = np.int32([1, 2, 3, 4])
    for given in flat, mslite.Tensor(flat), flat.reshape(1, 4):
        assert adder.predict([given])[0].get_data_to_numpy().tolist() == [[11, 22], [13, 24]]
    assert adder.predict([np.zeros((3, 2), np.int32)])[0].shape == [3, 2]


def test_predict_does_not_reshape_channels_first(tmp_path):
    g = Builder()
    y = g.AddFusion(g.input("x", (1, 4, 4, 3)), np.float32([1, 2, 3]))
    (tmp_path / "m.ms").write_bytes(g.build(y))
    fails(RuntimeError, "'x'", built(tmp_path / "m.ms").predict, [np.ones((1, 3, 4, 4), "f")])


def test_the_official_submodules():
    assert mslite.model.ModelParallelRunner is mslite.ModelParallelRunner
    assert mslite.tensor.DataType is mslite.DataType
    assert mslite.context.Context is mslite.Context
    assert mslite.__version__.startswith("2.")


@pytest.mark.parametrize("nothing", [None, []])
def test_no_target_is_the_cpu(nothing):
    context = mslite.Context(target=["gpu"])
    context.target = nothing
    assert context.target == ["cpu"]


def test_context():
    context = mslite.Context()
    fails(TypeError, "list", setattr, context, "target", "cpu")
    fails(ValueError, "npu", setattr, context, "target", ["npu"])
    fails(ValueError, "negative", setattr, context.cpu, "thread_num", -1)
    fails(TypeError, "int", setattr, context.cpu, "thread_num", 1.0)
    fails(TypeError, "int", setattr, context.cpu, "thread_affinity_core_list", ["0"])
    fails(ValueError, "preferred_fp16", setattr, context.gpu, "precision_mode", "fast")
    context.target = ["GPU"]
    assert mslite.Context().target == ["cpu"]
    with pytest.warns(RuntimeWarning, match="runs on the CPU"):
        built(DIGITS, context)


def test_parallel_runner(adder):
    runner = mslite.ModelParallelRunner()
    runner.build_from_file(adder.model_path_)

    def call(rows):
        (x,) = runner.get_inputs()
        x.shape = [rows, 2]
        x.set_data_from_numpy(np.full(x.shape, rows, np.int32))
        return runner.predict([x])[0].get_data_to_numpy().tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, range(1, 40))) == [[[10 + n, 20 + n]] * n for n in range(1, 40)]


def test_pickle(adder):
    model, tensor = pickle.loads(pickle.dumps((adder, mslite.Tensor(np.int32([[1, 2]])))))
    assert model.predict([tensor])[0].get_data_to_numpy().tolist() == [[11, 22]]
