"""What `-o` writes, by the file's extension."""

from pathlib import Path
from typing import Literal

import click

from dotms_cli._extras import require_extra
from dotms_cli._inputs.images import IMAGE_EXTENSIONS

_SOUNDS = (".wav", ".flac")
_OTHER_PICTURES = ".apng .avif .dib .exr .hdr .heic .heif .ico .jfif .jp2 .jpe .jxl .pfm .pnm .psd .svg .tga"
_OTHER_SOUNDS = ".aac .aif .aifc .aiff .amr .au .caf .m4a .mid .mp2 .mp3 .oga .ogg .opus .pcm .wave .wma"


def format_of(path: Path) -> Literal["picture", "sound", "archive"]:
    """Fails if that cannot be written, so call it before the model runs."""
    extension = path.suffix.lower()
    if extension in IMAGE_EXTENSIONS:
        require_extra("images", module="PIL", package="pillow", purpose="saving a picture")
        return "picture"
    if extension in _SOUNDS:
        require_extra("audio", module="soundfile", package="soundfile", purpose="saving a sound")
        return "sound"
    for others, written in ((_OTHER_PICTURES, IMAGE_EXTENSIONS), (_OTHER_SOUNDS, _SOUNDS)):
        if extension in others.split():
            raise click.UsageError(f"-o cannot write {extension} files; use one of {' '.join(written)}")
    return "archive"
