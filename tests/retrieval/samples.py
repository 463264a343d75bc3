"""Small PDF and Word files, written by hand."""

import io
import zipfile
from xml.sax.saxutils import escape

PICTURE = "q 400 0 0 600 90 90 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q"
_WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


def text(lines, x=72, y=720, size=11, bold=False):
    """Drawing commands for lines of text, one under the other. An empty line leaves a gap."""
    font = f"/{'B' if bold else 'R'} {size} Tf"
    return "".join(
        f"BT {font} {x} {y - 1.25 * size * number} Td <{line.encode('cp1252').hex()}> Tj ET\n"
        for number, line in enumerate(lines.split("\n"))
        if line
    )


def pdf(*pages, locked=False):
    """A PDF with these drawing commands on its pages. No password opens one that is `locked`."""
    font = "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica{} /Encoding /WinAnsiEncoding >>"
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Count {len(pages)} /Kids [{kids}] /MediaBox [0 0 595 842] "
        f"/Resources << /Font << /R {font.format('')} /B {font.format('-Bold')} >> >> >>",
    ]
    for page in pages:
        objects.append(f"<< /Type /Page /Parent 2 0 R /Contents {len(objects) + 2} 0 R >>")
        objects.append(f"<< /Length {len(page)} >>\nstream\n{page}\nendstream")
    file, table = io.StringIO(), [f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"]
    file.write("%PDF-1.4\n")
    for number, content in enumerate(objects, 1):
        table.append(f"{file.tell():010} 00000 n \n")
        file.write(f"{number} 0 obj\n{content}\nendobj\n")
    lock = f"/ID [<00> <00>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'11' * 32}> /U <{'22' * 32}> >>"
    trailer = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R {lock * locked} >>\nstartxref\n{file.tell()}\n%%EOF\n"
    return "".join([file.getvalue(), *table, trailer]).encode()


def run(words, bold=False):
    return f'<w:r>{"<w:rPr><w:b/></w:rPr>" * bold}<w:t xml:space="preserve">{escape(words)}</w:t></w:r>'


def paragraph(words, style="Normal", bold=False):
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr>{run(words, bold)}</w:p>'


def table(*rows):
    cells = ("".join(f"<w:tc>{paragraph(cell)}</w:tc>" for cell in row) for row in rows)
    return f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in cells)}</w:tbl>"


def docx(*body, prolog="", **parts):
    """A Word file with this body. Each keyword is another part, such as `footnotes`, with what it holds."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {"document": f"<w:body>{''.join(body)}</w:body>", **parts}.items():
            archive.writestr(f"word/{name}.xml", f'{prolog}<w:{name} xmlns:w="{_WORD}">{content}</w:{name}>')
    return file.getvalue()
