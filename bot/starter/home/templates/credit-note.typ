// Typst, with a row's values between double braces.
#set page(paper: "a4", margin: 2.5cm)
#set text(size: 11pt)

#text(size: 22pt, weight: "bold")[Credit note] #h(1fr) {{run.date}}
#v(1cm)

Dear {{customer}},

We have refunded the amount below to the account that you paid from.
#v(5mm)

#table(
  columns: (auto, 1fr, auto),
  align: (left, left, right),
  inset: 8pt,
  stroke: (x: none, y: 0.5pt + gray),
  table.header[*Order*][*Reason*][*Amount*],
  [{{order}}], [{{reason}}], [{{amount | money('USD')}}],
)
