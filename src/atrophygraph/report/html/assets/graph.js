// The interactive graph. Names reach the page only through text nodes and the canvas, so they stay text.
const EDGE_SYMBOLS = { directed: "→", partial: "o→", undirected: "o–o", bidirected: "↔" };
const COLORS = { directed: "#262626", unoriented: "#8a8a8a", against: "#d7191c" };
const PIXELS_PER_MM = 4;
const MM_PER_POINT = 0.353;
const ZOOM_STEP = 1.4;
const PADDING = 16;
const TOOLTIP_MARGIN = 8;

const getElement = (id) => document.getElementById(id);
const { atlases, kinds } = JSON.parse(getElement("networks").textContent);
const choices = atlases.flatMap((atlas) => atlas.graphs.map((graph) => ({ atlas, graph })));

// The controls and the drawing are both rendered from this state, which the history entry stores.
// `view` is "groups" or "regions". `metaEdgeIndex` or `regionIndex` restricts the regions' view to a selection.
const NO_SELECTION = { metaEdgeIndex: null, regionIndex: null };
const state = { choiceIndex: 0, view: "groups", minStability: 0, ...NO_SELECTION, ...history.state };
const getGraph = () => choices[state.choiceIndex].graph;
const getAtlas = () => choices[state.choiceIndex].atlas;
let zoomLevel = 0;
let getTooltipAnchor = null;

getElement("explorer").hidden = false;
const cy = cytoscape({
  container: getElement("graph"),
  userZoomingEnabled: false, // the wheel scrolls the page
  boxSelectionEnabled: false,
  autounselectify: true,
  style: [
    { selector: "*", style: { "z-index-compare": "manual" } },
    {
      selector: "node[name]",
      style: {
        label: "data(label)", width: "data(size)", height: "data(size)", color: "data(textColor)",
        "background-color": "data(fill)", "border-width": 1, "border-color": "#1a1a1a", "z-index": 3,
        "font-size": "data(fontSize)", "font-family": "Arial, Helvetica, Liberation Sans, sans-serif",
        "text-valign": "center", "text-wrap": "ellipsis", "text-max-width": "data(size)",
      },
    },
    { selector: "node.isolated", style: { opacity: 0.25, "z-index": 1 } },
    {
      selector: "node[corners]",
      style: {
        shape: "polygon", "shape-polygon-points": "data(corners)", width: "data(width)", height: "data(height)",
        "background-color": "#f5f5f5", "border-width": 1, "border-color": "#ccc", events: "no", "z-index": 0,
      },
    },
    {
      selector: "edge",
      style: {
        width: "data(width)", "line-color": "data(color)", "line-style": "data(lineStyle)", "z-index": 2,
        "curve-style": "unbundled-bezier", "control-point-distances": "data(curvature)",
        "target-arrow-shape": "triangle", "target-arrow-color": "data(color)", "source-arrow-color": "data(color)",
      },
    },
    { selector: "edge.partial, edge.undirected", style: { "source-arrow-shape": "circle", "source-arrow-fill": "hollow" } },
    { selector: "edge.undirected", style: { "target-arrow-shape": "circle", "target-arrow-fill": "hollow" } },
    { selector: "edge.bidirected", style: { "source-arrow-shape": "triangle" } },
    { selector: "edge.highlighted", style: { "z-index": 4, "underlay-color": "#56b4e9", "underlay-opacity": 0.5, "underlay-padding": 6 } },
  ],
});

function createElement(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const formatEdge = (edge, nodes) => `${nodes[edge.source].name} ${EDGE_SYMBOLS[edge.kind]} ${nodes[edge.target].name}`;
const getGroupStyle = (group) => getAtlas().groupStyles.find((style) => style.group === group);
const hasSelection = () => state.metaEdgeIndex !== null || state.regionIndex !== null;
const hasStability = () => getGraph().edges.some((edge) => edge.stability !== null);

// Cytoscape elements

function buildGroupNodes() {
  const { groups } = getGraph();
  const radius = Math.max(210, 22 * groups.length);
  return groups.map(({ name, regionCount }, index) => {
    const angle = (2 * Math.PI * index) / groups.length;
    const attributes = [["Regions", regionCount]];
    return {
      data: { ...getGroupStyle(name), id: `n${index}`, index, name, label: name, size: 104, fontSize: 14, attributes },
      position: { x: radius * Math.sin(angle), y: -radius * Math.cos(angle) },
    };
  });
}

function buildRegionNodes() {
  const fontSize = getAtlas().fontSize * MM_PER_POINT * PIXELS_PER_MM;
  return getAtlas().regions.map(({ name, label, group, left, top, radius }, index) => {
    const size = 2 * radius * PIXELS_PER_MM;
    const attributes = [["Meta-region", group]];
    return {
      data: { ...getGroupStyle(group), id: `n${index}`, index, name, label, size, fontSize, attributes },
      position: { x: left * PIXELS_PER_MM, y: top * PIXELS_PER_MM },
    };
  });
}

function buildBrainNode(outline) {
  const [xs, ys] = [0, 1].map((axis) => outline.map((point) => point[axis] * PIXELS_PER_MM));
  const [x, y] = [xs, ys].map((values) => (Math.max(...values) + Math.min(...values)) / 2);
  const [width, height] = [xs, ys].map((values) => Math.max(...values) - Math.min(...values));
  const corners = xs.flatMap((_, i) => [clamp((2 * (xs[i] - x)) / width, -1, 1), clamp((2 * (ys[i] - y)) / height, -1, 1)]);
  return { data: { id: "brain", corners, width, height }, position: { x, y }, grabbable: false };
}

function getEdgeColor(edge, sourceNode) {
  if (edge.isAgainst) return COLORS.against;
  if (edge.kind !== "directed") return COLORS.unoriented;
  return state.view === "groups" ? COLORS.directed : sourceNode.data("lineColor");
}

function buildEdge(edge) {
  const [source, target] = [edge.source, edge.target].map((index) => cy.$id(`n${index}`));
  const isMeta = state.view === "groups";
  const length = Math.hypot(source.position("x") - target.position("x"), source.position("y") - target.position("y"));
  const bend = edge.kind === "directed" ? 0.12 : 0.22; // the reverse edge bends to the other side
  return {
    classes: edge.kind,
    data: {
      source: source.id(), target: target.id(), edge, attributes: edge.attributes,
      name: formatEdge(edge, isMeta ? getGraph().groups : getAtlas().regions),
      width: isMeta ? Math.min(9, 2 * Math.sqrt(edge.count)) : 2,
      color: getEdgeColor(edge, source),
      lineStyle: edge.isAgainst ? "dashed" : edge.isNegative ? "dotted" : "solid",
      curvature: bend * (isMeta ? 90 : length), // on the ring, a wide bend would pass under a neighbor
    },
  };
}

// Rendering

function updateState(changes) {
  Object.assign(state, changes);
  if (!getGraph().metaEdges.length) state.view = "regions";
  saveState();
  renderControls();
  renderNodes();
  renderEdges();
}

function saveState() {
  history.replaceState({ ...state }, "");
}

function renderControls() {
  const { metaEdges, warning } = getGraph();
  const regionOptions = getAtlas().regions.map(({ name }) => new Option(name));
  getElement("graph-choice").selectedIndex = state.choiceIndex;
  getElement("region-choice").replaceChildren(new Option("All regions"), ...regionOptions);
  getElement("region-choice").selectedIndex = (state.regionIndex ?? -1) + 1;
  getElement("show-groups").disabled = !metaEdges.length;
  getElement("show-groups").ariaPressed = state.view === "groups";
  getElement("show-regions").ariaPressed = state.view === "regions";
  getElement("filter").hidden = !hasStability();
  getElement("min-stability").value = state.minStability;
  getElement("graph-warning").hidden = !warning;
  getElement("graph-warning").textContent = warning;
  getElement("clear-selection").hidden = !hasSelection();
  getElement("clear-selection").textContent = state.metaEdgeIndex === null ? "← All regions" : "← Back to meta-regions";
}

function renderNodes() {
  const { outline } = getAtlas();
  cy.elements().remove();
  cy.add(state.view === "groups" ? buildGroupNodes() : buildRegionNodes());
  if (state.view === "regions" && outline) cy.add(buildBrainNode(outline));
  setZoomLevel(0);
}

function selectEdges() {
  const { edges, metaEdges } = getGraph();
  const { view, metaEdgeIndex, regionIndex } = state;
  if (view === "groups") return metaEdges;
  if (metaEdgeIndex !== null) return metaEdges[metaEdgeIndex].regionRows.map((row) => edges[row]);
  return regionIndex === null ? edges : edges.filter(({ source, target }) => [source, target].includes(regionIndex));
}

function renderEdges() {
  const selected = selectEdges();
  const visible = selected.filter(({ stability }) => stability === null || 100 * stability >= state.minStability - 1e-9);
  hideTooltip();
  cy.batch(() => {
    cy.edges().remove();
    cy.add(visible.map(buildEdge));
    for (const node of cy.nodes("[name]")) {
      const isDimmed = !node.degree() && node.data("index") !== state.regionIndex;
      node.toggleClass("isolated", isDimmed && (visible.length > 0 || hasSelection()));
    }
  });
  getElement("edge-list").replaceChildren(...cy.edges().map(buildListItem));
  getElement("min-stability-value").value = `${state.minStability}%`;
  getElement("graph-status").textContent = formatStatus(visible.length, selected.length);
  getElement("graph-legend").replaceChildren(...buildLegend(visible));
}

function formatStatus(visibleCount, selectedCount) {
  const { edges, metaEdges, groups, omittedCount } = getGraph();
  if (!edges.length) return "No edges were found.";
  if (state.view === "groups") {
    return `Showing ${visibleCount} of ${formatCount(selectedCount, "meta-edge")}. Select one to open its region edges.`;
  }
  let status = `Showing ${visibleCount} of ${formatCount(selectedCount, "region edge")}`;
  if (state.metaEdgeIndex !== null) status += ` behind ${formatEdge(metaEdges[state.metaEdgeIndex], groups)}`;
  if (state.regionIndex !== null) status += ` of ${getAtlas().regions[state.regionIndex].name}`;
  status += ". Select an edge for its evidence, or a region for its edges.";
  return omittedCount ? `${status} Omitted, as too many to draw: ${formatCount(omittedCount, "edge")}.` : status;
}

function buildLegendEntry(text, className, style) {
  const sample = createElement("i");
  sample.className = className;
  Object.assign(sample.style, style);
  return createElement("span", sample, text);
}

function buildLegend(edges) {
  const entries = [];
  const addLine = (text, color, borderTopStyle) => entries.push(buildLegendEntry(text, "line", { color, borderTopStyle }));
  const { groupStyles } = getAtlas();
  if (state.view === "regions" && groupStyles.length > 1) {
    entries.push(...groupStyles.map(({ group, fill }) => buildLegendEntry(group, "dot", { background: fill })));
  }
  const directedNote = state.view === "groups" ? "wider for more region edges" : "in the colour of the cause";
  for (const kind of new Set(edges.map((edge) => edge.kind))) {
    const text = `${EDGE_SYMBOLS[kind]} ${kinds[kind]}`;
    if (kind === "directed") addLine(`${text}, ${directedNote}`, COLORS.directed, "solid");
    else addLine(text, COLORS.unoriented, "solid");
  }
  if (edges.some((edge) => edge.isAgainst)) {
    addLine(`Against the reference order (${getGraph().reference.join(" < ")})`, COLORS.against, "dashed");
  }
  if (edges.some((edge) => edge.isNegative)) addLine("Negative effect", COLORS.directed, "dotted");
  return entries;
}

function buildListItem(edge) {
  const { stability } = edge.data("edge");
  const button = createElement("button", createElement("span", edge.data("name")));
  const showEvidence = () => showTooltip(edge, () => getListAnchor(edge, button));
  if (stability !== null) button.append(createElement("small", `${Math.round(100 * stability)}%`));
  button.setAttribute("aria-describedby", "tooltip");
  button.onmousemove = button.onfocus = showEvidence;
  button.onmouseleave = restoreFocusTooltip;
  button.onblur = hideTooltip;
  button.onclick = () => (state.view === "groups" ? openMetaEdge(edge) : showEvidence());
  return createElement("li", button);
}

// The tooltip

function getViewportBox(element) {
  const { x1, y1, w, h } = element.union(element.connectedNodes()).renderedBoundingBox();
  const { left, top } = getElement("graph").getBoundingClientRect();
  return new DOMRect(left + x1, top + y1, w, h);
}

// Next to the edge where the list stands beside a visible graph, so that the tooltip does not cover the edge.
function getListAnchor(edge, button) {
  const [edgeBox, buttonBox] = [getViewportBox(edge), button.getBoundingClientRect()];
  return edgeBox.right <= buttonBox.left && edgeBox.top >= 0 && edgeBox.bottom <= innerHeight ? edgeBox : buttonBox;
}

function showTooltip(element, getAnchor = () => getViewportBox(element)) {
  hideTooltip();
  (element.isEdge() ? element : element.connectedEdges()).addClass("highlighted");
  const buildRow = (cells) => createElement("div", ...cells.map((text) => createElement("span", text)));
  const tooltip = getElement("tooltip");
  tooltip.replaceChildren(createElement("b", element.data("name")), ...element.data("attributes").map(buildRow));
  tooltip.hidden = false;
  getTooltipAnchor = getAnchor;
  positionTooltip();
}

// Beside the anchor if there is space, else above or below it, and always inside the window.
function positionTooltip() {
  if (!getTooltipAnchor) return;
  const tooltip = getElement("tooltip");
  const anchor = getTooltipAnchor();
  const [width, height] = [tooltip.offsetWidth + TOOLTIP_MARGIN, tooltip.offsetHeight + TOOLTIP_MARGIN];
  const { clientWidth, clientHeight } = document.documentElement;
  let [left, top] = [anchor.left, anchor.top >= height ? anchor.top - height : anchor.bottom + TOOLTIP_MARGIN];
  if (anchor.left >= width) [left, top] = [anchor.left - width, anchor.top];
  else if (anchor.right + width <= clientWidth) [left, top] = [anchor.right + TOOLTIP_MARGIN, anchor.top];
  tooltip.style.left = `${clamp(left, 0, clientWidth - width)}px`;
  tooltip.style.top = `${clamp(top, 0, clientHeight - height)}px`;
  tooltip.style.visibility = anchor.bottom < 0 || anchor.top > clientHeight ? "hidden" : "";
}

function hideTooltip() {
  getElement("tooltip").hidden = true;
  getTooltipAnchor = null;
  cy.edges(".highlighted").removeClass("highlighted");
}

// Moving the keyboard focus scrolls the page under a resting pointer, which must not take the tooltip away.
function restoreFocusTooltip() {
  const focusedItem = document.querySelector("#edge-list button:focus");
  if (focusedItem) focusedItem.onfocus();
  else hideTooltip();
}

// Interaction

function openMetaEdge(edge) {
  updateState({ view: "regions", metaEdgeIndex: getGraph().metaEdges.indexOf(edge.data("edge")) });
  getElement("clear-selection").focus({ preventScroll: true });
}

function selectRegion(regionIndex) {
  updateState({ ...NO_SELECTION, view: "regions", regionIndex });
}

function clearSelection() {
  const view = state.metaEdgeIndex === null ? "regions" : "groups";
  updateState({ ...NO_SELECTION, view });
  getElement(`show-${view}`).focus({ preventScroll: true });
}

function setZoomLevel(level) {
  const factor = ZOOM_STEP ** (level - zoomLevel);
  zoomLevel = Math.max(0, level);
  if (zoomLevel) cy.zoom({ level: cy.zoom() * factor, renderedPosition: { x: cy.width() / 2, y: cy.height() / 2 } });
  else cy.fit(undefined, PADDING);
}

cy.on("mouseover", "[name]", (event) => showTooltip(event.target));
cy.on("mouseout", "[name]", restoreFocusTooltip);
cy.on("tap", "node[name]", ({ target }) => (state.view === "groups" ? showTooltip(target) : selectRegion(target.data("index"))));
cy.on("tap", "edge", ({ target }) => (state.view === "groups" ? openMetaEdge(target) : showTooltip(target)));
cy.on("resize", () => setZoomLevel(0));
// Cytoscape cancels the touches that it sees. Unless zoomed in, they scroll the page, and a tap arrives as a click.
for (const type of ["touchstart", "touchmove", "touchend"]) {
  getElement("explorer").addEventListener(type, (event) => zoomLevel || event.stopPropagation(), { capture: true, passive: true });
}
getElement("graph").onmouseleave = restoreFocusTooltip;
getElement("graph-choice").append(...choices.map(({ graph }) => new Option(graph.title)));
getElement("graph-choice").onchange = ({ target }) => updateState({ ...NO_SELECTION, choiceIndex: target.selectedIndex });
getElement("region-choice").onchange = ({ target }) => selectRegion(target.selectedIndex ? target.selectedIndex - 1 : null);
getElement("show-groups").onclick = () => updateState({ ...NO_SELECTION, view: "groups" });
getElement("show-regions").onclick = () => updateState({ ...NO_SELECTION, view: "regions" });
getElement("clear-selection").onclick = clearSelection;
getElement("min-stability").oninput = ({ target }) => {
  state.minStability = target.valueAsNumber;
  renderEdges();
};
getElement("min-stability").onchange = saveState;
getElement("zoom-in").onclick = () => setZoomLevel(zoomLevel + 1);
getElement("zoom-out").onclick = () => setZoomLevel(zoomLevel - 1);
getElement("explorer").onkeydown = ({ key }) => {
  if (key === "Escape" && hasSelection()) clearSelection();
  else if (key === "Escape") hideTooltip();
};
addEventListener("scroll", positionTooltip, { capture: true, passive: true });
addEventListener("hashchange", saveState);

for (const link of document.querySelectorAll("a.download")) {
  link.href = link.closest("figure").querySelector("img").src;
  link.hidden = false;
}

// A rerun may have replaced the file since the history entry stored its state.
const storedChoice = choices[state.choiceIndex];
const isStateValid = storedChoice && state.regionIndex < storedChoice.atlas.regions.length && (state.metaEdgeIndex ?? -1) < storedChoice.graph.metaEdges.length;
updateState(isStateValid ? {} : { choiceIndex: 0, ...NO_SELECTION });
