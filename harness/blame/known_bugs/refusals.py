"""The known bugs that stop a compile, each with the words of its error."""

from harness.blame.known_bugs.signs import KnownBug, bug

BUGS: list[tuple[KnownBug, tuple[str, ...]]] = [
    *(
        (
            bug(
                f"t{move}",
                "tails.py::dynamic_rows_under_outer_axes",
                "under an outer axis, the number of rows must be static",
                "loop over the outer axes yourself",
            ),
            (f"mte_{move}(...) nburst[0] expects an integer-like scalar",),
        )
        for move in ("load", "store")
    ),
    (
        bug(
            "tload",
            "layouts.py::load_with_a_run_time_pitch",
            "without a static pitch, two templates for a load into L1 tie",
            "give the view's strides as constants",
        ),
        ("AmbiguousTemplate", "template_tload_gm_to_mat_dn2nz, template_tload_gm_to_mat_nd2nz"),
    ),
    (
        bug(
            "tstore",
            "layouts.py::accumulator_store_nz_float16",
            "a store as NZ asks for the channel split, which only float32 has",
            "store as float32, or row by row",
        ),
        (
            "mte_l0c_gm' op nz2nz requires destination element type to be f32",
            "MLIRError",
            "rejects",
        ),
    ),
    (
        bug(
            "tcvt",
            "conversions.py::directed_rounding_to_float16",
            "tcvt takes this rounding mode, but the vcvt that its template makes does not",
            "round to nearest",
        ),
        ("rnd attr is not valid for this vcvt type pair", "MLIRError", "rejects"),
    ),
    (
        bug(
            "tlrelu",
            "elementwise.py::leaky_relu_of_float16",
            "PTODSL gives the slope the tile's type, but the op takes only float32",
            "convert the tile to float32 first",
        ),
        ("'pto.tlrelu' op operand #1 must be 32-bit float, but got 'f16'", "does not trace"),
    ),
    (
        bug(
            "tgather",
            "movement.py::gather_halves_by_wide_index",
            "the template for 16-bit data and 32-bit indices fails its own verifier",
            "use 16-bit indices",
        ),
        ("vgather2_bc' op offset and result vectors must have the same", "MLIRError", "rejects"),
    ),
    (
        bug(
            "tgather",
            "movement.py::gather_down_the_columns",
            'ptoas leaves axis="col" out of the C++',
            "gather by indices",
        ),
        ('ptoas leaves axis="col" out of the C++',),
    ),
]
