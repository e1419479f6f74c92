/// Usage: ns3_udp PACKETS. Sends UDP packets of 4096 bytes between two ns-3 nodes on a link of 100 Gb/s.
#include <ns3/internet-stack-helper.h>
#include <ns3/ipv4-address-helper.h>
#include <ns3/point-to-point-helper.h>
#include <ns3/simulator.h>
#include <ns3/string.h>
#include <ns3/udp-client-server-helper.h>
#include <ns3/uinteger.h>

#include <ctime>

int main(int argc, char** argv) {
    if (argc != 2) return 2;
    const std::uint64_t packets = std::strtoull(argv[1], nullptr, 10);
    constexpr std::uint16_t port = 4791;

    ns3::NodeContainer nodes;
    nodes.Create(2);
    ns3::PointToPointHelper link;
    link.SetDeviceAttribute("DataRate", ns3::StringValue("100Gbps"));
    link.SetDeviceAttribute("Mtu", ns3::UintegerValue(4200));
    link.SetChannelAttribute("Delay", ns3::StringValue("10ns"));
    const ns3::NetDeviceContainer devices = link.Install(nodes);
    ns3::InternetStackHelper().Install(nodes);
    const ns3::Ipv4InterfaceContainer addresses = ns3::Ipv4AddressHelper("10.0.0.0", "255.255.255.0").Assign(devices);

    ns3::UdpServerHelper server(port);
    server.Install(nodes.Get(1));
    ns3::UdpClientHelper client(addresses.GetAddress(1), port);
    client.SetAttribute("MaxPackets", ns3::UintegerValue(packets));
    client.SetAttribute("PacketSize", ns3::UintegerValue(4096));
    client.SetAttribute("Interval", ns3::StringValue("335ns"));
    client.Install(nodes.Get(0));

    const std::clock_t start = std::clock();
    ns3::Simulator::Run();
    std::cout << "{\"seconds\": " << static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC << "}\n";
    return server.GetServer()->GetReceived() == packets ? 0 : 1;
}
