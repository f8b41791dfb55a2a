"""The readers of tables. To add a producer, subclass `TableReader` in a module and list it here."""

from atrophygraph.cohort.readers.abcd import AbcdReader
from atrophygraph.cohort.readers.adni_tables import AdniTableReader
from atrophygraph.cohort.readers.cat12_tables import Cat12TableReader
from atrophygraph.cohort.readers.clinica_tables import ClinicaTableReader
from atrophygraph.cohort.readers.freesurfer import FreeSurferReader
from atrophygraph.cohort.readers.muse import MuseReader
from atrophygraph.cohort.readers.synthseg import SynthSegReader
from atrophygraph.cohort.readers.table_base import TableReader
from atrophygraph.cohort.readers.uk_biobank import UkBiobankReader
from atrophygraph.cohort.readers.volbrain import VolBrainReader

TABLE_READERS: tuple[TableReader, ...] = (
    AdniTableReader(),
    Cat12TableReader(),
    ClinicaTableReader(),
    MuseReader(),
    FreeSurferReader(),
    SynthSegReader(),
    VolBrainReader(),
    UkBiobankReader(),
    AbcdReader(),
)


def list_role_aliases(role: str) -> list[str]:
    """Return every reader's normalised headers for `role`, best first."""
    return [alias for reader in TABLE_READERS for alias in reader.role_aliases.get(role, "").split()]
