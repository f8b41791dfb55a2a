"""The command line. Its modules import the library lazily, so that `--help` is instant."""

import logging
import os
import sys
import warnings

from atrophygraph.cli.parser import build_parser
from atrophygraph.core.errors import InputError, format_error
from atrophygraph.core.progress import log_to_stderr

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

logger = logging.getLogger(__name__)


def main(argv: list[str] | None = None) -> int:
    """Run one command and return its exit code. Invalid input gives a message and the code 1."""
    parser = build_parser()
    namespace, unknown_arguments = parser.parse_known_args(argv)
    options = vars(namespace)
    handler = options.pop("handler")
    if "forwarded_arguments" in options:
        options["forwarded_arguments"] = unknown_arguments
    elif unknown_arguments:
        parser.error(f"unrecognized arguments: {' '.join(unknown_arguments)}")
    # The matrices are small, so BLAS threads add only overhead, and they would make sums depend on the core count.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    with log_to_stderr(), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: logger.warning("%s", message)
        try:
            handler(**options)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (InputError, OSError) as error:
            logger.error("%s", format_error(error))
            return 1
        except KeyboardInterrupt:
            return 130
    return 0
