"""Lazy imports and numba's cache, in a new interpreter."""

from helpers import start_script


def test_import_is_lazy_and_run_needs_no_writable_directory(tmp_path):
    source = """
        import sys, tempfile
        import numpy as np
        import hybridopt

        def filter_loaded(*names):
            return set(names) & set(sys.modules)

        assert not filter_loaded("numba", "sklearn", "pandas", "matplotlib", "tqdm", "hybridopt.portfolio")

        def raise_read_only(*args, **options):
            denied_directories.append(options.get("dir"))
            raise PermissionError(30, "Read-only file system")

        denied_directories = []
        # numba tests a cache directory with this call. File permissions would not apply to root.
        tempfile.TemporaryFile = raise_read_only
        result = hybridopt.minimize(lambda x: np.sum(x**2 - np.cos(5 * x)), [(-3, 4)] * 3, rng=0)
        assert "ic.h.max" in result.features
        assert not filter_loaded("numba", "sklearn", "pandas", "matplotlib", "scipy.stats")

        from hybridopt.portfolio.surrogate import compute_kendall_tau

        assert compute_kendall_tau.compiled(np.arange(3.0), np.arange(3.0)) == 1 and denied_directories
    """
    script = start_script(tmp_path, source)
    assert script.communicate(timeout=300) == ("", "")
    assert script.returncode == 0
