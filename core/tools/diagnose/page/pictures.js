function drawPictures() {
  byId("picture-section").hidden = report.pictures.length === 0;
  const side = (name, { jpeg, caption }) => html("figure", {},
    html("img", { src: `data:image/jpeg;base64,${jpeg}`, alt: `What ${name} finds` }),
    html("figcaption", {}, caption ? `${name}: ${caption}` : name));
  for (const { image, difference, ours, theirs } of report.pictures) {
    byId("pictures").append(html("div", {},
      html("p", {}, html("b", {}, difference), ` in ${image}`),
      side("the other artifact", theirs), side("this one", ours)));
  }
}
